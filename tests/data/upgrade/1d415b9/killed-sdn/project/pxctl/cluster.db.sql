PRAGMA application_id = 1886937972;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE history (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "history" VALUES(1,'{"id":1,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"sdn_zone.lan","from":null,"key":"sdn_zone/lan","attributes":[{"path":"type","before":null,"after":"simple"}],"outcome":null}');
INSERT INTO "history" VALUES(4,'{"id":4,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"sdn_vnet.dmz","from":null,"key":"sdn_vnet/dmz","attributes":[{"path":"zone","before":null,"after":"lan"}],"outcome":null}');
CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
        step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
    ) STRICT;
INSERT INTO "journal" VALUES(2,'2026-12-29T16:07:45Z','root@pam!sandbox','sdn_zone.lan','locking SDN','POST /cluster/sdn/lock',NULL,NULL,NULL,'ok');
INSERT INTO "journal" VALUES(3,'2026-12-29T16:07:45Z','root@pam!sandbox','sdn_zone.lan','staging it','POST /cluster/sdn/zones',NULL,NULL,NULL,'ok');
INSERT INTO "journal" VALUES(5,'2026-12-29T16:07:45Z','root@pam!sandbox','sdn_vnet.dmz','staging it','POST /cluster/sdn/vnets',NULL,NULL,NULL,NULL);
CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "meta" VALUES('header','{"stack":"cluster","lineage":"16d4d7baa562af16","salt":"a63842afa85a25270293ec9a441ba45a","origin":{"path":"/PROJECT/.pxctl/cluster.db","files":["../cluster.yaml"],"cluster":"66:37:E8:C4:84:CB:A4:B3:2C:F0:AA:70:09:34:24:2D:EE:58:23:11:36:A3:B0:2D:17:7C:ED:93:F2:4C:17:EB"}}');
CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "objects" VALUES('sdn_zone/lan','{"key":"sdn_zone/lan","address":"sdn_zone.lan","token":"d6bf1bec6a21de8c0b6b7f35ed6c6359","confirmed":true,"protect":false,"retain":false,"leaves":{"type":{"value":"simple","written":true}},"facts":{"staged":"sdn/cluster","staged.edit":"{\"before\":null,\"after\":{\"type\":\"simple\"},\"deleted\":false}","staged:clean":"1","staged:lock":"5c8556e9-9b49-3ba0-be9e-d0784253929e"},"uses":[],"after":[]}');
INSERT INTO "objects" VALUES('sdn_vnet/dmz','{"key":"sdn_vnet/dmz","address":"sdn_vnet.dmz","token":"4520beb3f7ff238e3d6c06d9482b2243","confirmed":false,"protect":false,"retain":false,"leaves":{"zone":{"written":true}},"facts":{"fresh":"1","staged":"sdn/cluster","staged.edit":"{\"before\":null,\"after\":{\"zone\":\"lan\"},\"deleted\":false}","staged:clean":"1","staged:lock":"5c8556e9-9b49-3ba0-be9e-d0784253929e"},"uses":[],"after":[]}');
CREATE INDEX unfinished ON journal (id) WHERE outcome IS NULL;
COMMIT;
