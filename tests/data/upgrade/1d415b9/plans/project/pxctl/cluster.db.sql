PRAGMA application_id = 1886937972;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE history (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "history" VALUES(1,'{"id":1,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"firewall.cluster","from":null,"key":"firewall/cluster","attributes":[{"path":"rules","before":null,"after":[{"action":"ACCEPT","dport":["80"],"proto":"tcp","type":"in"}]}],"outcome":"ok"}');
INSERT INTO "history" VALUES(2,'{"id":2,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"firewall_alias.office","from":null,"key":"firewall_alias/office","attributes":[{"path":"cidr","before":null,"after":"198.51.100.0/24"}],"outcome":"ok"}');
INSERT INTO "history" VALUES(3,'{"id":3,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"vm.web","from":null,"key":"guest/104","attributes":[{"path":"disks.scsi0.storage","before":null,"after":"local-lvm"},{"path":"disks.scsi0.size","before":null,"after":"8G"},{"path":"networks.net0.bridge","before":null,"after":"vmbr0"},{"path":"networks.net0.ip","before":null,"after":"192.0.2.80/24"},{"path":"cloud_init.user_data","before":null,"after":"(sensitive)"}],"outcome":"ok"}');
CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
        step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
    ) STRICT;
INSERT INTO "journal" VALUES(4,'2026-12-29T16:07:45Z','root@pam!sandbox','firewall.cluster','claiming it','PUT /cluster/firewall/options',NULL,NULL,NULL,'ok');
INSERT INTO "journal" VALUES(5,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','creating','POST /nodes/pve1/qemu','pve1','104','UPID:pve1:00000001:00000001:6B33DAD1:qmcreate:104:root@pam!sandbox:','ok');
INSERT INTO "journal" VALUES(6,'2026-12-29T16:07:45Z','root@pam!sandbox','firewall_alias.office','creating','POST /cluster/firewall/aliases',NULL,NULL,NULL,'ok');
INSERT INTO "journal" VALUES(7,'2026-12-29T16:07:45Z','root@pam!sandbox','firewall.cluster','adding rule 1 of 1','POST /cluster/firewall/rules',NULL,NULL,NULL,'ok');
INSERT INTO "journal" VALUES(8,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','uploading its cloud-init ISO','POST /nodes/pve1/storage/local/upload','pve1','','UPID:pve1:00000002:00000002:6B33DAD1:imgcopy::root@pam!sandbox:','ok');
INSERT INTO "journal" VALUES(9,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','inserting its cloud-init ISO','POST /nodes/pve1/qemu/104/config','pve1','104','UPID:pve1:00000003:00000003:6B33DAD1:qmconfig:104:root@pam!sandbox:','ok');
INSERT INTO "journal" VALUES(10,'2026-12-29T16:07:45Z','root@pam!sandbox','vm.web','starting','POST /nodes/pve1/qemu/104/status/start','pve1','104','UPID:pve1:00000004:00000004:6B33DAD1:qmstart:104:root@pam!sandbox:','ok');
CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "meta" VALUES('header','{"stack":"cluster","lineage":"a844ceb6131d78b5","salt":"1416684440465814075552e5cb1494d2","origin":{"path":"/PROJECT/.pxctl/cluster.db","files":["../cluster.yaml"],"cluster":"10:74:54:BF:54:87:D0:DE:4A:4C:85:2A:D3:DA:20:A9:A2:E3:19:A1:20:CE:6A:36:46:43:B3:88:59:64:2B:43"}}');
CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "objects" VALUES('firewall_alias/office','{"key":"firewall_alias/office","address":"firewall_alias.office","token":"32d8fc7bac18fce1e236372245be6be6","confirmed":true,"protect":false,"retain":false,"leaves":{"cidr":{"value":"198.51.100.0/24","written":true}},"facts":{},"uses":[],"after":[]}');
INSERT INTO "objects" VALUES('firewall/cluster','{"key":"firewall/cluster","address":"firewall.cluster","token":"17195a012b6c6dd019a14a99a2c54d61","confirmed":true,"protect":false,"retain":false,"leaves":{"rules":{"value":[{"action":"ACCEPT","dport":["80"],"proto":"tcp","type":"in"}],"written":true}},"facts":{},"uses":["firewall/pve1","firewall/pve2","firewall/pve3","firewall_ipset/management","firewall_alias/local_network"],"after":[]}');
INSERT INTO "objects" VALUES('guest/104','{"key":"guest/104","address":"vm.web","token":"c213fdaf079c691e6dc57a10060bf40c","confirmed":true,"protect":false,"retain":false,"leaves":{"cloud_init.user_data":{"digest":"0d117f76b49578fbda6c16ef40c9a1d8","written":true},"disks.scsi0":{"value":true,"written":true},"disks.scsi0.size":{"value":"8G","written":true},"disks.scsi0.storage":{"value":"local-lvm","written":true},"networks.net0":{"value":true,"written":true},"networks.net0.bridge":{"value":"vmbr0","written":true},"networks.net0.ip":{"value":"192.0.2.80/24","written":true}},"facts":{"node":"pve1","seed.pve1 local:iso/pxctl-seed-104-f7b06cc4e35dcca9.iso":"whole","upload_size":"59392","volume.scsi0":"local-lvm:vm-104-disk-0"},"uses":["storage/local-lvm","bridge/vmbr0"],"after":[]}');
CREATE INDEX unfinished ON journal (id) WHERE outcome IS NULL;
COMMIT;
