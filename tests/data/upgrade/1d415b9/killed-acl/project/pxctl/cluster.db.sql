PRAGMA application_id = 1886937972;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE history (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "history" VALUES(1,'{"id":1,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"group.ops","from":null,"key":"group/ops","attributes":[],"outcome":"ok"}');
INSERT INTO "history" VALUES(3,'{"id":3,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"acl.ops","from":null,"key":"acl/ops","attributes":[{"path":"path","before":null,"after":"/vms"},{"path":"roles","before":null,"after":["PVEAuditor","PVEVMUser"]},{"path":"groups","before":null,"after":["ops"]}],"outcome":null}');
CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
        step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
    ) STRICT;
INSERT INTO "journal" VALUES(2,'2026-12-29T16:07:45Z','root@pam!sandbox','group.ops','creating','POST /access/groups',NULL,NULL,NULL,'ok');
INSERT INTO "journal" VALUES(4,'2026-12-29T16:07:45Z','root@pam!sandbox','acl.ops','granting PVEAuditor','PUT /access/acl',NULL,NULL,NULL,NULL);
CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "meta" VALUES('header','{"stack":"cluster","lineage":"566551ec0caa496a","salt":"d4c5e1f44b1306c9f61ab79bae9ff645","origin":{"path":"/PROJECT/.pxctl/cluster.db","files":["../cluster.yaml"],"cluster":"1C:D9:21:12:FE:70:F6:0C:41:39:AA:20:F6:58:EC:A8:F8:5A:08:38:A3:70:FE:9C:AB:9D:35:29:C0:3D:90:D7"}}');
CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "objects" VALUES('group/ops','{"key":"group/ops","address":"group.ops","token":"fcaa6bbdc9fbc83493975e884468fda3","confirmed":true,"protect":false,"retain":false,"leaves":{},"facts":{},"uses":[],"after":[]}');
INSERT INTO "objects" VALUES('acl/ops','{"key":"acl/ops","address":"acl.ops","token":"505561caac71f8d6a2fc8567f5a508bf","confirmed":false,"protect":false,"retain":false,"leaves":{"groups":{"written":true},"path":{"written":true},"roles":{"written":true}},"facts":{"fresh":"1","grant/PVEAuditor for group ops on /vms":"1","grant/PVEVMUser for group ops on /vms":"1"},"uses":[],"after":[]}');
CREATE INDEX unfinished ON journal (id) WHERE outcome IS NULL;
COMMIT;
