PRAGMA application_id = 1886937972;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE history (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "history" VALUES(1,'{"id":1,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"pool.team","from":null,"key":"pool/team","attributes":[{"path":"comment","before":null,"after":"The team"},{"path":"storages","before":null,"after":["shared"]}],"outcome":null}');
CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
        step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
    ) STRICT;
INSERT INTO "journal" VALUES(2,'2026-12-29T16:07:45Z','root@pam!sandbox','pool.team','creating','POST /pools',NULL,NULL,NULL,NULL);
CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "meta" VALUES('header','{"stack":"cluster","lineage":"be7b7fcbbff05739","salt":"4acbb34eff8c8369ecfc68ba39661954","origin":{"path":"/PROJECT/.pxctl/cluster.db","files":["../cluster.yaml"],"cluster":"D8:AD:40:81:C5:D8:79:D7:D9:4A:48:3A:5B:75:D0:EC:2B:36:5E:18:C8:48:3B:56:61:A0:37:FB:9E:D4:23:75"}}');
CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "objects" VALUES('pool/team','{"key":"pool/team","address":"pool.team","token":"d6787610264c467a438e68618cddb146","confirmed":false,"protect":false,"retain":false,"leaves":{"comment":{"written":true}},"facts":{"fresh":"1"},"uses":[],"after":[]}');
CREATE INDEX unfinished ON journal (id) WHERE outcome IS NULL;
COMMIT;
