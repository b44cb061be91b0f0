PRAGMA application_id = 1886937972;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE history (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "history" VALUES(1,'{"id":1,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"ha_group.home","from":null,"key":"ha_group/home","attributes":[{"path":"nodes","before":null,"after":{"pve1":2,"pve2":1}}],"outcome":"ok"}');
CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
        step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
    ) STRICT;
INSERT INTO "journal" VALUES(2,'2026-12-29T16:07:45Z','root@pam!sandbox','ha_group.home','creating','POST /cluster/ha/groups',NULL,NULL,NULL,'ok');
CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "meta" VALUES('header','{"stack":"cluster","lineage":"884daca1924eeea2","salt":"3f75993d95cae514dac173bd2d88dc41","origin":{"path":"/PROJECT/.pxctl/cluster.db","files":["../cluster.yaml"],"cluster":"7A:B3:8A:CD:21:B7:78:F1:70:3D:CF:0F:CB:3B:9A:90:D8:86:A1:C2:15:A5:D5:8E:B3:49:27:FB:13:95:9C:36"}}');
CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "objects" VALUES('ha_group/home','{"key":"ha_group/home","address":"ha_group.home","token":"533634c12d005d3b38637944e30f763a","confirmed":true,"protect":false,"retain":false,"leaves":{"nodes":{"value":{"pve1":2,"pve2":1},"written":true}},"facts":{},"uses":[],"after":[]}');
CREATE INDEX unfinished ON journal (id) WHERE outcome IS NULL;
COMMIT;
