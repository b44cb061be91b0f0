PRAGMA application_id = 1886937972;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE history (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "history" VALUES(1,'{"id":1,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"create","address":"interface.vmbr7","from":null,"key":"interface/pve2/vmbr7","attributes":[{"path":"name","before":null,"after":"vmbr7"},{"path":"type","before":null,"after":"bridge"},{"path":"bridge_ports","before":null,"after":["eno2"]}],"outcome":"ok"}');
INSERT INTO "history" VALUES(4,'{"id":4,"time":"2026-12-29T16:07:45Z","person":"ops","actor":"root@pam!sandbox","action":"update","address":"interface.vmbr7","from":null,"key":"interface/pve2/vmbr7","attributes":[{"path":"mtu","before":null,"after":1400}],"outcome":null}');
CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, address TEXT NOT NULL,
        step TEXT NOT NULL, request TEXT NOT NULL, node TEXT, subject TEXT, task TEXT, outcome TEXT
    ) STRICT;
INSERT INTO "journal" VALUES(2,'2026-12-29T16:07:45Z','root@pam!sandbox','interface.vmbr7','staging it','POST /nodes/pve2/network',NULL,NULL,NULL,'ok');
INSERT INTO "journal" VALUES(3,'2026-12-29T16:07:45Z','root@pam!sandbox','interface.vmbr7','reloading the network of pve2','PUT /nodes/pve2/network','pve2','networking','UPID:pve2:00000001:00000001:6B33DAD1:srvreload:networking:root@pam!sandbox:','ok');
INSERT INTO "journal" VALUES(5,'2026-12-29T16:07:45Z','root@pam!sandbox','interface.vmbr7','staging its changes','PUT /nodes/pve2/network/vmbr7',NULL,NULL,NULL,NULL);
CREATE TABLE meta (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "meta" VALUES('header','{"stack":"cluster","lineage":"543128f06536052e","salt":"3b6f14ba76f9d17bfda11657eea73fdb","origin":{"path":"/PROJECT/.pxctl/cluster.db","files":["../cluster.yaml"],"cluster":"FB:DE:E9:3C:72:09:25:78:5A:E0:0A:D5:FB:BB:3A:8D:E4:B1:2B:D8:C7:84:CF:19:11:65:6B:BE:C5:EB:A7:A8"}}');
CREATE TABLE objects (key TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "objects" VALUES('interface/pve2/vmbr7','{"key":"interface/pve2/vmbr7","address":"interface.vmbr7","token":"9a91275100ab2dae767ed343739aa51a","confirmed":true,"protect":false,"retain":false,"leaves":{"bridge_ports":{"value":["eno2"],"written":true},"mtu":{"written":true},"name":{"value":"vmbr7","written":true},"type":{"value":"bridge","written":true}},"facts":{"staged":"network/pve2","staged.edit":"{\"before\":{\"autostart\":true,\"bridge_ports\":[\"eno2\"],\"name\":\"vmbr7\",\"node\":\"pve2\",\"type\":\"bridge\"},\"after\":{\"mtu\":1400},\"deleted\":false}","staged:baseline":"{\"eno1\":{\"name\":\"eno1\",\"node\":\"pve2\",\"rest\":\"e3b0c442\",\"type\":\"eth\"},\"eno2\":{\"name\":\"eno2\",\"node\":\"pve2\",\"rest\":\"e3b0c442\",\"type\":\"eth\"},\"vmbr0\":{\"autostart\":true,\"bridge_ports\":[\"eno1\"],\"cidr\":\"192.0.2.12/24\",\"gateway\":\"192.0.2.1\",\"name\":\"vmbr0\",\"node\":\"pve2\",\"rest\":\"ed9f455d\",\"type\":\"bridge\"},\"vmbr7\":{\"autostart\":true,\"bridge_ports\":[\"eno2\"],\"name\":\"vmbr7\",\"node\":\"pve2\",\"rest\":\"ed9f455d\",\"type\":\"bridge\"}}"},"uses":["port on pve2/eno2"],"after":[]}');
CREATE INDEX unfinished ON journal (id) WHERE outcome IS NULL;
COMMIT;
