-- The ledger that the version before passages kept for the three documents of test_upgrade.py. It is never made again.
BEGIN TRANSACTION;
CREATE TABLE indexfeed_acls (
	source INTEGER NOT NULL,
	digest TEXT NOT NULL,
	body TEXT NOT NULL,
	PRIMARY KEY (source, digest)
)
 WITHOUT ROWID

;
INSERT INTO "indexfeed_acls" VALUES(1,'704fe76c8acf18917a13e7f521f2fda3','[["user:ann","user:bob"],["user:bob"]]');
INSERT INTO "indexfeed_acls" VALUES(1,'9e9246b616accc4aa1d3d6ba2f905290','[["user:ann"],[]]');
CREATE TABLE indexfeed_alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT indexfeed_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "indexfeed_alembic_version" VALUES('0001');
CREATE TABLE indexfeed_flights (
	source INTEGER NOT NULL,
	flight BIGINT NOT NULL,
	PRIMARY KEY (source, flight)
);
CREATE TABLE indexfeed_items (
	source INTEGER NOT NULL,
	id TEXT NOT NULL,
	number BIGINT NOT NULL,
	state TEXT NOT NULL,
	changed BIGINT NOT NULL,
	scope TEXT NOT NULL,
	version TEXT,
	pipeline TEXT NOT NULL,
	source_acl TEXT NOT NULL,
	acl TEXT,
	content TEXT,
	sent_acl TEXT,
	flight BIGINT,
	parent TEXT,
	reason TEXT,
	locator TEXT,
	hidden TEXT,
	held BIGINT,
	repeats INTEGER,
	suspect BIGINT,
	short_scope TEXT,
	PRIMARY KEY (source, id)
)
 WITHOUT ROWID

;
INSERT INTO "indexfeed_items" VALUES(1,'de',2,'indexed',1799069053,'','e3817f9afa542748a427c5f369cdf525','c83b1de7bc0d1a55','9e9246b616accc4aa1d3d6ba2f905290','9e9246b616accc4aa1d3d6ba2f905290','dfc7b9c3c78d9ad46207f2300852152c','9e9246b616accc4aa1d3d6ba2f905290',4541357399575863501,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "indexfeed_items" VALUES(1,'long',3,'indexed',1799069053,'','cc0492eb4e04627ffdc486c902e604c7','c83b1de7bc0d1a55','704fe76c8acf18917a13e7f521f2fda3','704fe76c8acf18917a13e7f521f2fda3','19b2e9d624d2afa6748a8e980a1b7a3e','704fe76c8acf18917a13e7f521f2fda3',4541357399575863501,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "indexfeed_items" VALUES(1,'pump',1,'indexed',1799069053,'','c07461866d42fef00d8a58368a96aacd','c83b1de7bc0d1a55','9e9246b616accc4aa1d3d6ba2f905290','9e9246b616accc4aa1d3d6ba2f905290','9336bfef892a8e67f850110dacf7d611','9e9246b616accc4aa1d3d6ba2f905290',4541357399575863501,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE indexfeed_marks (
	owner TEXT NOT NULL,
	kind TEXT NOT NULL,
	name TEXT NOT NULL,
	long_name TEXT,
	value TEXT NOT NULL,
	PRIMARY KEY (owner, kind, name)
)
 WITHOUT ROWID

;
INSERT INTO "indexfeed_marks" VALUES('job','fact','job',NULL,'shop');
INSERT INTO "indexfeed_marks" VALUES('job','outcome','sources.articles',NULL,'{"run":1,"status":"ok","error":null}');
CREATE TABLE indexfeed_memberships (
	member TEXT NOT NULL,
	member_of TEXT NOT NULL,
	directory TEXT NOT NULL,
	link TEXT NOT NULL,
	bar TEXT,
	was TEXT,
	long_member TEXT,
	long_group TEXT,
	PRIMARY KEY (member, member_of, directory)
)
 WITHOUT ROWID

;
CREATE TABLE indexfeed_runs (
	number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	started BIGINT NOT NULL,
	ended BIGINT,
	sources TEXT NOT NULL,
	report TEXT,
	state TEXT,
	errand TEXT
);
INSERT INTO "indexfeed_runs" VALUES(1,1799069053,1799069053,'["articles"]','{"status":"ok","added":3,"updated":0,"acl_updated":0,"unchanged":0,"deleted":0,"held":0,"skipped":0,"failed":0,"sources":{"articles":{"status":"ok","added":3,"updated":0,"acl_updated":0,"unchanged":0,"deleted":0,"held":0,"skipped":0,"failed":0,"error":null,"notes":[]}},"directories":{},"target":{"status":"ok","acl_updated":0,"pending":0,"error":null,"notes":[]},"seconds":0.187,"interrupted":false,"rebuilt":false,"error":null,"job_error":false}',NULL,NULL);
CREATE TABLE indexfeed_sources (
	number INTEGER NOT NULL,
	name TEXT NOT NULL,
	state TEXT NOT NULL,
	PRIMARY KEY (number),
	UNIQUE (name)
);
INSERT INTO "indexfeed_sources" VALUES(1,'articles','{"marker":"2-bd27ff6010ba9eab","attempted":null,"fingerprint":"f722ca2dfde07f346e4f238144b8bcef","resolved_by":"98df540c6abbbf5a916e6c04f52606b7","translated_by":null,"layout":"","baseline":{"last_number":3,"documents":3},"acl_rule":"85a37c64615f358f104d1bdb0d3fc67b","hide_held":false,"aliasing":"fd61448be59a2e4163239bca5dd56b35","authority":null,"full_unfinished":false,"released_acls":0,"last_good":1799069053,"problems":[],"census":{"documents":3,"entries":3,"members":0,"skipped":0,"failed":0,"pending":0,"held":0,"held_readable":0,"hidden":0,"suspect":0,"waiting":0,"last_number":3,"oldest_delete":0},"summary":{"documents":3,"pending":0,"failed":0,"skipped":0,"held":0,"hidden":0,"unmapped":0,"newest_hold":0,"causes":[]}}');
CREATE INDEX indexfeed_members ON indexfeed_items (source, parent) WHERE parent IS NOT NULL;
CREATE INDEX indexfeed_scopes ON indexfeed_items (source, scope, number) WHERE scope <> '';
CREATE INDEX indexfeed_held ON indexfeed_items (source, id, held) WHERE held IS NOT NULL;
CREATE INDEX indexfeed_groups ON indexfeed_memberships (member_of);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('indexfeed_runs',1);
COMMIT;
