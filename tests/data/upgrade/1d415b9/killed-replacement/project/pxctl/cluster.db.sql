PRAGMA application_id = 1886937972;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE history (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "history" VALUES(1,'{"id":1,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"vm.web","from":null,"key":"guest/104","attributes":[{"path":"name","before":null,"after":"old"},{"path":"disks.scsi0.storage","before":null,"after":"local-lvm"},{"path":"disks.scsi0.size","before":null,"after":"8G"},{"path":"networks.net0.bridge","before":null,"after":"vmbr0"},{"path":"networks.net0.ip","before":null,"after":"192.0.2.80/24"},{"path":"cloud_init.user_data","before":null,"after":"(sensitive)"}],"outcome":"ok"}');
INSERT INTO "history" VALUES(6,'{"id":6,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"replace","address":"vm.web","from":null,"key":"guest/104","attributes":[{"path":"name","before":"old","after":"new"}],"outcome":null}');
CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
        step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
    ) STRICT;
INSERT INTO "journal" VALUES(2,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','creating','POST /nodes/pve1/qemu','pve1','104','UPID:pve1:00000001:00000001:6B33DAD1:qmcreate:104:root@pam!sandbox:','ok');
INSERT INTO "journal" VALUES(3,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','uploading its cloud-init ISO','POST /nodes/pve1/storage/local/upload','pve1','','UPID:pve1:00000002:00000002:6B33DAD1:imgcopy::root@pam!sandbox:','ok');
INSERT INTO "journal" VALUES(4,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','inserting its cloud-init ISO','POST /nodes/pve1/qemu/104/config','pve1','104','UPID:pve1:00000003:00000003:6B33DAD1:qmconfig:104:root@pam!sandbox:','ok');
INSERT INTO "journal" VALUES(5,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','starting','POST /nodes/pve1/qemu/104/status/start','pve1','104','UPID:pve1:00000004:00000004:6B33DAD1:qmstart:104:root@pam!sandbox:','ok');
INSERT INTO "journal" VALUES(7,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','stopping','POST /nodes/pve1/qemu/104/status/stop','pve1','104','UPID:pve1:00000005:00000005:6B33DAD1:qmstop:104:root@pam!sandbox:','ok');
INSERT INTO "journal" VALUES(8,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','destroying','DELETE /nodes/pve1/qemu/104','pve1','104',NULL,NULL);
CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "meta" VALUES('header','{"stack":"cluster","lineage":"77c38a29682be9d1","salt":"12584c3c0dc3e730af16cfd4b6e6e004","origin":{"path":"/PROJECT/.pxctl/cluster.db","files":["../cluster.yaml"],"cluster":"9E:85:4C:CE:60:CC:32:18:48:1E:13:40:D9:C4:27:42:4A:C3:AF:94:9A:4B:31:85:2D:33:DE:AF:AA:0C:6A:1A"}}');
CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "objects" VALUES('guest/104','{"key":"guest/104","address":"vm.web","token":"8a62ab901f424463005cbd90420526fa","confirmed":true,"protect":false,"retain":false,"leaves":{"cloud_init.user_data":{"digest":"abb8422361b1b54cedcde0091b022381","written":true},"disks.scsi0":{"value":true,"written":true},"disks.scsi0.size":{"value":"8G","written":true},"disks.scsi0.storage":{"value":"local-lvm","written":true},"name":{"value":"old","written":true},"networks.net0":{"value":true,"written":true},"networks.net0.bridge":{"value":"vmbr0","written":true},"networks.net0.ip":{"value":"192.0.2.80/24","written":true}},"facts":{"node":"pve1","owed_up":"1","seed.pve1 local:iso/pxctl-seed-104-c4bcf586a6d4a503.iso":"whole","upload_size":"59392","volume.scsi0":"local-lvm:vm-104-disk-0"},"uses":["storage/local-lvm","bridge/vmbr0"],"after":[]}');
CREATE INDEX unfinished ON journal (id) WHERE outcome IS NULL;
COMMIT;
