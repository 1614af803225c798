/*
 * source.c
 *		What a followed server is asked in SQL.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "fdw/capture/source.h"
#include "fdw/compat.h"
#include "fdw/remote/session.h"

#define SHOW_SETTINGS                                                                  \
	"SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', "       \
	"'log_slave_updates', 'log_replica_updates', 'lower_case_table_names', "           \
	"'sync_binlog', 'binlog_row_image', 'innodb_flush_log_at_trx_commit', "            \
	"'version', 'gtid_slave_pos', 'show_gipk_in_create_table_and_information_schema')"
#define SHOW_REPLICATION "SHOW /*M! ALL REPLICAS */ /*!80000 REPLICA */ STATUS"

/* The statement finds its own lock, unless these are not being recorded. */
#define LIST_COMMITS                                                                   \
	"SELECT IF(OBJECT_TYPE = 'COMMIT', CONCAT(OWNER_THREAD_ID, '.', OWNER_EVENT_ID), " \
	"'') FROM performance_schema.metadata_locks WHERE LOCK_STATUS = 'GRANTED' AND "    \
	"(OBJECT_TYPE = 'COMMIT' AND LOCK_TYPE = 'INTENTION_EXCLUSIVE' "                   \
	"OR OBJECT_NAME = 'metadata_locks')"

#define COMMIT_PATIENCE (5 * SECOND)

/* Why a server cannot be followed; cause is NULL if it can. */
typedef struct Objection
{
	const char *cause;
	const char *hint;
	bool passing; /* the log itself is in order */
} Objection;

static void
raise_objection(const ShardDb *db, Objection objection)
{
	ereport(ERROR,
			errcode(objection.passing ? ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE :
										ERRCODE_UNSUITABLE_BINLOG),
			errmsg("cannot follow the binlog of shard %s: %s", ms_shard_label(db, NULL),
				   objection.cause),
			errdetail("The server is %s:%d.", db->host, db->port),
			objection.hint ? errhint("%s", objection.hint) : 0);
}

/* A value of the current row, by the start of its column's name. */
static const char *
field(const RemoteResult *result, const char *name)
{
	for (int i = 0; i < result->ncolumns; i++)
	{
		if (strncmp(result->columns[i].name, name, strlen(name)) == 0)
			return result->values[i];
	}
	return NULL;
}

/* There is a row for each of the server's own sources; -1 if there are none. */
static Micros
read_lag(RemoteResult *result)
{
	Micros lag = -1;

	while (ms_result_next(result))
	{
		const char *seconds = field(result, "Seconds_Behind_");

		lag = Max(lag, seconds ? (Micros) strtoul(seconds, NULL, 10) * SECOND : NEVER);
	}
	return lag;
}

static Objection
judge_lag(const Source *source, Micros lag)
{
	if (lag < 0 || lag == NEVER)
		return (Objection){"the replica is not replicating", .passing = true};
	if (lag > source->capture->session->login->settings.max_replica_lag)
		return (Objection){"the replica lags by more than max_replica_lag",
						   .passing = true};
	return (Objection){NULL};
}

static bool
is_listed(const char *list, const char *name)
{
	return strstr(psprintf(",%s,", list), psprintf(",%s,", name)) != NULL;
}

static Objection
judge_filters(const Source *source, const RemoteResult *status)
{
	const char *only = field(status, "Binlog_Do_DB");
	const char *ignored = field(status, "Binlog_Ignore_DB");

	foreach_ptr(CapturedTable, table, source->tables)
	{
		const char *name = table->shard.db->dbname;

		if ((only && only[0] && !is_listed(only, name)) ||
			(ignored && is_listed(ignored, name)))
			return (Objection){psprintf("database %s is not logged", name),
							   "Correct binlog_do_db or binlog_ignore_db in MySQL."};
	}
	return (Objection){NULL};
}

static Objection
read_settings(Source *source, RemoteResult *settings, bool *logs_replicated,
			  bool *replicates)
{
	Objection objection = {NULL};

	source->durable = true;
	while (ms_result_next(settings))
	{
		const char *name = settings->values[0];
		const char *value = settings->values[1] ? settings->values[1] : "";
		bool on = strcmp(value, "ON") == 0;

		if (strcmp(name, "log_bin") == 0 && !on)
			objection = (Objection){
				"log_bin is off", "Start MySQL with log_bin and binlog_format=ROW, or "
								  "give a rollup a poll_column."};
		else if (strcmp(name, "binlog_format") == 0 && strcmp(value, "ROW") != 0)
			objection = (Objection){psprintf("binlog_format is %s", value),
									"Set binlog_format to ROW in MySQL."};
		else if (strncmp(name, "show_gipk_", 10) == 0 && !on)
			objection =
				(Objection){psprintf("%s is off", name), "Turn it on in MySQL."};
		else if (strcmp(name, "binlog_row_image") == 0)
			source->partial_images =
				strncmp(value, "FULL", 4) != 0 ? pstrdup(value) : NULL;
		else if (strstr(name, "_updates") != NULL)
			*logs_replicated = on;
		else if (strcmp(name, "sync_binlog") == 0 || strncmp(name, "innodb_", 7) == 0)
			source->durable &= strcmp(value, "1") == 0;
		else if (strcmp(name, "gtid_slave_pos") == 0)
			*replicates = value[0] != '\0';
		else if (strcmp(name, "lower_case_table_names") == 0)
			source->folds_names = value[0] != '0';
		else if (strcmp(name, "version") == 0)
		{
			source->flavor = strstr(value, "MariaDB") ? FLAVOR_MARIADB : FLAVOR_MYSQL;
			source->status_command = source->flavor == FLAVOR_MARIADB ||
											 strncmp(value, "8.0.", 4) == 0 ||
											 strncmp(value, "8.1.", 4) == 0 ?
										 "SHOW MASTER STATUS" :
										 "SHOW BINARY LOG STATUS";
		}
	}
	return objection;
}

static RemoteResult *
ask(const Source *source, RemoteBatch **batch, const char *sql, int flags)
{
	RemoteResult *result;

	if (*batch != NULL)
		ms_batch_close(*batch);
	*batch = ms_batch_create(source->capture->session);
	result = ms_batch_add(*batch, &source->db, NULL, sql);
	ms_batch_send(*batch, BATCH_METADATA | flags);
	ms_batch_finish(*batch);
	return result;
}

/* flags is BATCH_MAY_FAIL if there is another server to turn to. */
static Objection
examine(Source *source, RemoteBatch **batch, int flags)
{
	RemoteResult *result = ask(source, batch, SHOW_SETTINGS, flags);
	bool logs_replicated = false;
	bool replicates = false;
	Objection objection = read_settings(source, result, &logs_replicated, &replicates);
	Micros lag;

	if (!result->failed && objection.cause == NULL)
	{
		result = ask(source, batch, source->status_command, flags);
		while (ms_result_next(result))
			objection = judge_filters(source, result);
	}
	if (result->failed)
		return (Objection){pstrdup(result->error_message)};
	if (objection.cause != NULL || (logs_replicated && !source->is_replica))
		return objection;

	/* MariaDB wants a further privilege for this, which a primary can do without. */
	result = ask(source, batch, SHOW_REPLICATION,
				 source->is_replica ? flags : BATCH_MAY_FAIL);
	lag = read_lag(result);
	if (!logs_replicated &&
		(source->is_replica || (result->failed ? replicates : lag >= 0)))
		return (Objection){"it is a replica, and log_slave_updates is off",
						   "Start it with log_slave_updates."};
	if (!source->is_replica)
		return objection;
	return result->failed ? (Objection){pstrdup(result->error_message)} :
							judge_lag(source, lag);
}

/* Changing servers means scanning again, so the bookmark's comes first. */
static List *
list_candidates(const Source *source, const Bookmark *bookmark, Host *primary)
{
	Login *login = primary->login;
	List *hosts = NIL;

	if (login->settings.read_from != READ_PRIMARY)
	{
		foreach_ptr(char, address, source->primary.replicas)
			hosts = lappend(hosts, ms_replica_host(login, &source->primary, address));
	}
	if (login->settings.read_from != READ_REPLICA || hosts == NIL)
		hosts = lappend(hosts, primary);
	foreach_ptr(Host, host, hosts)
	{
		if (bookmark == NULL || !ms_host_is_at(host, bookmark->host, bookmark->port))
			continue;
		return host == primary ? list_make1(host) :
								 lcons(host, list_delete_ptr(hosts, host));
	}
	return hosts;
}

void
ms_choose_server(Source *source, const Bookmark *bookmark)
{
	Host *primary = ms_host_get(source->capture->session->login, source->primary.host,
								source->primary.port);
	List *candidates = list_candidates(source, bookmark, primary);

	foreach_ptr(Host, host, candidates)
	{
		bool last = host == llast(candidates);
		RemoteBatch *batch = NULL;
		Objection objection;

		source->db = source->primary;
		source->db.host = pstrdup(host->name);
		source->db.port = host->port;
		source->db.replicas = NIL;
		source->is_replica = host != primary;
		objection = examine(source, &batch, last ? 0 : BATCH_MAY_FAIL);
		ms_batch_close(batch);
		if (objection.cause == NULL)
			return;
		if (last)
			raise_objection(&source->db, objection);
		ereport(LOG, errmsg("not following MySQL replica %s:%d: %s", host->name,
							host->port, objection.cause));
	}
}

static void
read_end(Source *source, RemoteResult *result)
{
	source->end = (LogPosition){};
	while (ms_result_next(result))
	{
		char **values = result->values;

		if (source->flavor == FLAVOR_MYSQL)
			strlcpy(source->end.file, values[0], sizeof(source->end.file));
		if (pg_strcasecmp(values[0], "binlog_snapshot_file") == 0)
			strlcpy(source->end.file, values[1], sizeof(source->end.file));
		else
			source->end.offset = strtoi64(values[1], NULL, 10);
	}
	if (source->end.file[0] == '\0')
		raise_objection(&source->db, (Objection){"log_bin is off"});
}

static Host *
host_of(RemoteSession *session, const Source *source)
{
	return ms_host_get(session->login, source->db.host, source->db.port);
}

void
ms_mark_ends(RemoteSession *session, List *sources, bool in_snapshot)
{
	RemoteBatch *batch = ms_batch_create(session);
	TimestampTz now = GetCurrentTimestamp();
	List *hosts = NIL;
	List *results = NIL;
	int next = 0;

	/* One replica may serve several primaries, and has but one snapshot. */
	foreach_ptr(Source, source, sources)
	{
		const ShardDb *db = &source->db;

		if (in_snapshot && !list_member_ptr(hosts, host_of(session, source)))
			(void) ms_batch_add(
				batch, db, NULL,
				"START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY");
		hosts = lappend(hosts, host_of(session, source));
		if (source->is_replica)
			results = lappend(results, ms_batch_add(batch, db, NULL, SHOW_REPLICATION));
		results =
			lappend(results, ms_batch_add(batch, db, NULL,
										  source->flavor == FLAVOR_MARIADB ?
											  "SHOW STATUS LIKE 'binlog_snapshot_%'" :
											  source->status_command));
		results = lappend(results, ms_batch_add(batch, db, NULL, "SELECT @@server_id"));
	}
	ms_batch_send(batch, in_snapshot ? 0 : BATCH_METADATA);
	ms_batch_finish(batch);

	foreach_ptr(Source, source, sources)
	{
		RemoteResult *identity;

		source->as_of = now;
		if (source->is_replica)
		{
			Micros lag = read_lag(list_nth(results, next++));
			Objection objection = judge_lag(source, lag);

			if (objection.cause != NULL)
				raise_objection(&source->db, objection);
			source->as_of -= lag > 0 ? lag + SECOND : 0; /* it was rounded down */
		}
		read_end(source, list_nth(results, next++));
		identity = list_nth(results, next++);
		while (ms_result_next(identity))
			source->server_id = (uint32) strtoul(identity->values[0], NULL, 10);
	}
	ms_batch_close(batch);
}

char *
ms_spell_xid(int64 format, Bytes data, size_t gtrid_length)
{
	Bytes gtrid = ms_take(&data, gtrid_length);
	char *digits = palloc0(2 * (gtrid.length + data.length) + 2);
	char *bqual_digits = digits + 2 * gtrid.length + 1;

	(void) hex_encode((const char *) gtrid.data, gtrid.length, digits);
	(void) hex_encode((const char *) data.data, data.length, bqual_digits);
	return psprintf("x'%s',x'%s'," INT64_FORMAT, digits, bqual_digits, format);
}

/* A String for each commit that may be under way. */
static List *
list_commits(Source *source)
{
	bool mysql = source->flavor == FLAVOR_MYSQL;
	RemoteBatch *batch = NULL;
	RemoteResult *result = ask(source, &batch, mysql ? LIST_COMMITS : "XA RECOVER", 0);
	List *commits = NIL;

	while (ms_result_next(result))
	{
		char **values = result->values;

		if (!mysql)
			commits =
				lappend(commits, makeString(ms_spell_xid(
									 strtoi64(values[0], NULL, 10),
									 (Bytes){(uint8 *) values[3], result->lengths[3]},
									 strtoul(values[1], NULL, 10))));
		else if (values[0] != NULL && values[0][0] != '\0')
			commits = lappend(commits, makeString(pstrdup(values[0])));
	}
	if (mysql && result->rows == 0)
		raise_objection(&source->db,
						(Objection){"performance_schema does not record metadata locks",
									"Turn on performance_schema, and its instrument "
									"wait/lock/metadata/sql/mdl, in MySQL.",
									true});
	ms_batch_close(batch);
	return commits;
}

void
ms_await_commits(Source *source)
{
	List *awaited =
		source->flavor == FLAVOR_MYSQL ? list_commits(source) : source->xa_commits;
	Micros started = ms_now();

	while (awaited != NIL &&
		   (awaited = list_intersection(awaited, list_commits(source))) != NIL)
	{
		Micros waited = ms_now() - started;

		if (waited > COMMIT_PATIENCE)
			raise_objection(
				&source->db,
				(Objection){"a commit is in the log, but does not end",
							"After a crash, end the branches that XA RECOVER lists.",
							true});
		pg_usleep(Min(waited / 4, 100 * MILLISECOND));
		CHECK_FOR_INTERRUPTS();
	}

	foreach_node(String, xid, source->xa_commits)
		pfree(xid->sval);
	list_free_deep(source->xa_commits);
	source->xa_commits = NIL;
}
