PRAGMA application_id = 1886937972;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE history (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "history" VALUES(1,'{"id":1,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"vm.web","from":null,"key":null,"attributes":[{"path":"disks.scsi0.storage","before":null,"after":"local-lvm"},{"path":"disks.scsi0.size","before":null,"after":"8G"},{"path":"networks.net0.bridge","before":null,"after":"vmbr0"},{"path":"networks.net0.ip","before":null,"after":"192.0.2.80/24"},{"path":"cloud_init.user_data","before":null,"after":"(sensitive)"}],"outcome":null}');
CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
        step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
    ) STRICT;
INSERT INTO "journal" VALUES(2,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','creating','POST /nodes/pve1/qemu','pve1','100',NULL,NULL);
CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "meta" VALUES('header','{"stack":"cluster","lineage":"f545e811bda782e7","salt":"3bbdbbcc60b2ccd492c0b283227b76c7","origin":{"path":"/PROJECT/.pxctl/cluster.db","files":["../cluster.yaml"],"cluster":"78:70:67:CA:1C:28:B8:A8:0B:A8:A3:05:C8:B6:5B:5C:15:1F:38:3E:E9:C1:5C:5A:62:1B:73:F1:40:C7:D0:E2"}}');
CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "objects" VALUES('guest/100','{"key":"guest/100","address":"vm.web","token":"235c6c884dd8801d950aebe00467914e","confirmed":false,"protect":false,"retain":false,"leaves":{"disks.scsi0":{"written":true},"disks.scsi0.size":{"written":true},"disks.scsi0.storage":{"written":true},"networks.net0":{"written":true},"networks.net0.bridge":{"written":true},"networks.net0.ip":{"written":true}},"facts":{"fresh":"1","node":"pve1","owed_up":"1"},"uses":[],"after":[]}');
CREATE INDEX unfinished ON journal (id) WHERE outcome IS NULL;
COMMIT;
