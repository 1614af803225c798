/*
 * create.c
 *		Creates and alters rollups.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/varlena.h"

#include "fdw/compat.h"
#include "fdw/setup/live.h"
#include "merge/rollup/rollup.h"
#include "merge/rollup/spi.h"
#include "merge/rollup/subscription.h"
#include "routing/access.h"

/* The WITH query by which a rollup's view chooses between its two halves. */
#define CHOICE "mysql_shard.choice"

PG_FUNCTION_INFO_V1(ms_create_rollup);
PG_FUNCTION_INFO_V1(ms_alter_rollup);
PG_FUNCTION_INFO_V1(ms_rebuild_rollup);

/* Both create_rollup() and alter_rollup() end with these arguments. */
enum
{
	SETTING_FRESHNESS,
	SETTING_POLL_COLUMN,
	SETTING_POLL_WINDOW,
	SETTING_RESCAN_EVERY
};

bool
ms_is_rollup_fallback(const PlannerInfo *root)
{
	for (; root != NULL; root = root->parent_root)
	{
		foreach_node(CommonTableExpr, cte, root->parse->cteList)
		{
			if (strcmp(cte->ctename, CHOICE) == 0)
				return true;
		}
	}
	return false;
}

static TupleDesc
describe_select(const char *query)
{
	List *sources = SPI_plan_get_plan_sources(SPI_prepare(query, 0, NULL));
	const CachedPlanSource *source =
		list_length(sources) == 1 ? linitial(sources) : NULL;

	if (source == NULL || source->commandTag != CMDTAG_SELECT ||
		source->resultDesc == NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("the query of a rollup must be a single SELECT"));
	return source->resultDesc;
}

/* The list of a view's columns, in which a second sum becomes sum_2. */
static char *
distinct_names(TupleDesc columns)
{
	List *taken = NIL;
	List *quoted = NIL;

	for (int i = 0; i < columns->natts; i++)
	{
		char *given = NameStr(TupleDescAttr(columns, i)->attname);
		char *name = given;

		for (int n = 2; list_member(taken, makeString(name)); n++)
			name = makeObjectName(given, NULL, psprintf("%d", n));
		taken = lappend(taken, makeString(name));
		quoted = lappend(quoted, pstrdup(quote_identifier(name)));
	}
	return quoted != NIL ? psprintf("(%s) ", ms_join_words(quoted)) : "";
}

/* Makes a view or table beside the rollup's view, named after it. */
static Oid
create_relation(const char *kind, Oid namespace, const char *name, const char *suffix,
				const char *content)
{
	if (suffix != NULL)
		name = ChooseRelationName(name, NULL, suffix, namespace, false);
	ms_spi("CREATE %s %s %s", kind,
		   quote_qualified_identifier(get_namespace_name(namespace), name), content);
	return get_relname_relid(name, namespace);
}

static char *
output_names(const Definition *definition)
{
	List *names = NIL;

	foreach_node(TargetEntry, output, definition->outputs)
		names = lappend(names, pstrdup(quote_identifier(output->resname)));
	return ms_join_words(names);
}

/* For readers who look up a group; text may be too long for an index. */
static void
index_keys(const Definition *definition, Oid stored)
{
	List *names = NIL;

	foreach_node(TargetEntry, output, definition->outputs)
	{
		if (output->ressortgroupref != 0 && list_length(names) < INDEX_MAX_KEYS &&
			get_typlen(exprType((Node *) output->expr)) > 0)
			names = lappend(names, pstrdup(quote_identifier(output->resname)));
	}
	if (names != NIL)
		ms_spi("CREATE INDEX ON %s (%s)", ms_spi_relation(stored),
			   ms_join_words(names));
}

static void
reserve_for_worker(Oid table)
{
	/* A publication of all tables would otherwise forbid deleting from it. */
	ms_spi("ALTER TABLE %s REPLICA IDENTITY FULL", ms_spi_relation(table));
	ms_spi("CREATE TRIGGER distrust BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE"
		   " ON %s EXECUTE FUNCTION mysql_shard._distrust_storage()",
		   ms_spi_relation(table));
}

/* The choice is made once, as a cursor may reach the second half much later. */
static char *
view_query(const Definition *definition, Oid stored, Oid live)
{
	char *names = output_names(definition);

	return psprintf(
		"WITH \"" CHOICE
		"\" AS MATERIALIZED (SELECT mysql_shard._reads_stored(%s) AS stored)"
		" SELECT %s FROM %s WHERE (SELECT stored FROM \"" CHOICE "\") UNION ALL"
		" SELECT %s FROM %s WHERE NOT (SELECT stored FROM \"" CHOICE "\")",
		quote_literal_cstr(ms_spi_relation(stored)), names, ms_spi_relation(stored),
		names, ms_spi_relation(live));
}

/* Raises what the worker would, about settings, privileges and tables. */
static void
check_binlogs(const Definition *definition)
{
	const Routing *routing = ms_routing_get(definition->relid);
	RemoteSession *session = ms_session_open(routing->server, GetUserId(), NULL);
	Capture *capture = ms_capture_open(ms_routing_refresh(routing, session, 0, NIL),
									   definition->attnums, false, NIL, session);

	ms_capture_begin_round(capture, session);
	ms_capture_warn_of_scans(capture);
	(void) ms_capture_end_round(capture);
	MemoryContextDelete(capture->memory);
	ms_session_close(session);
}

/* A name as it is, or else as SQL would fold it. */
static char *
column_named(Oid relid, text *typed)
{
	char *name = text_to_cstring(typed);

	if (get_attnum(relid, name) != InvalidAttrNumber)
		return name;
	name = ms_trim(name);
	return downcase_truncate_identifier(name, (int) strlen(name), false);
}

/* Applies the arguments from first on that are not NULL; polls is SQL. */
static void
configure(int64 id, const Definition *definition, const char *polls,
		  FunctionCallInfo fcinfo, int first)
{
	char *column = PG_ARGISNULL(first + SETTING_POLL_COLUMN) ?
					   NULL :
					   column_named(definition->relid,
									PG_GETARG_TEXT_PP(first + SETTING_POLL_COLUMN));

	ms_lock_for_reading(definition->relid);
	ms_catalog_spi(
		"UPDATE mysql_shard.rollup_definition SET polls = coalesce(%s, %s OR polls),"
		" poll_column = coalesce(%s, poll_column),"
		" freshness = mysql_shard._positive('freshness', coalesce(%s, freshness)),"
		" poll_window = mysql_shard._positive('poll_window', coalesce(%s, poll_window)),"
		" rescan_every = mysql_shard._positive('rescan_every', coalesce(%s, rescan_every))"
		" WHERE id = " INT64_FORMAT " RETURNING polls::int, poll_column",
		polls, column != NULL ? "true" : "false", ms_spi_literal(column),
		ms_spi_interval(fcinfo, first + SETTING_FRESHNESS),
		ms_spi_interval(fcinfo, first + SETTING_POLL_WINDOW),
		ms_spi_interval(fcinfo, first + SETTING_RESCAN_EVERY), id);

	if (ms_spi_integer(0, 1) == 0)
	{
		if (strcmp(polls, "false") == 0 && column == NULL)
			check_binlogs(definition);
	}
	else if (ms_spi_text(0, 2) == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("polling needs a poll_column"),
				errhint("Name a date or timestamp that tells when a row was created."));
	else if (column != NULL || strcmp(polls, "true") == 0)
		ms_check_poll_column(definition->relid, ms_spi_text(0, 2));
	ms_call_worker_on_commit();
}

Datum
ms_create_rollup(PG_FUNCTION_ARGS)
{
	const Definition *definition;
	const RangeVar *typed;
	const char *query;
	const char *name;
	Oid namespace;
	Oid live;
	Oid stored;
	Oid parts;
	Oid view;
	int level;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a rollup needs a name and a query"));
	typed = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)));
	name = typed->relname;
	namespace = RangeVarGetCreationNamespace(typed);
	if (isAnyTempNamespace(namespace))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a rollup cannot be temporary"));
	query = TextDatumGetCString(PG_GETARG_DATUM(1));

	SPI_connect();
	live = create_relation(
		"VIEW", namespace, name, "live",
		psprintf("%sAS %s", distinct_names(describe_select(query)), query));
	level = ms_spi_standardize();
	definition = ms_read_definition(live);
	stored = create_relation("TABLE", namespace, name, "stored",
							 psprintf("AS SELECT *, 0::int8 AS " STORED_BUCKET
									  " FROM %s WITH NO DATA",
									  ms_spi_relation(live)));
	parts = create_relation("TABLE", namespace, name, "parts",
							psprintf("AS %s WITH NO DATA", ms_parts_query(definition)));
	view = create_relation("VIEW", namespace, name, NULL,
						   psprintf("AS %s", view_query(definition, stored, live)));
	ms_spi("CREATE INDEX ON %s (" STORED_BUCKET "); CREATE INDEX ON %s (bucket, shard)",
		   ms_spi_relation(stored), ms_spi_relation(parts));
	reserve_for_worker(stored);
	reserve_for_worker(parts);
	index_keys(definition, stored);
	ms_tie_storage(&(Storage){definition, parts, stored}, live);

	ms_catalog_spi(
		"INSERT INTO mysql_shard.rollup_definition"
		" (view, query, stored, parts, logical_table, time_zone, uses_time_zone)"
		" VALUES (%u, %u, %u, %u, %u, current_setting('timezone'), %d::bool)"
		" RETURNING id",
		view, live, stored, parts, definition->relid, definition->uses_time_zone);
	configure(ms_spi_integer(0, 1), definition,
			  PG_ARGISNULL(2 + SETTING_POLL_COLUMN) ? "false" : "true", fcinfo, 2);
	AtEOXact_GUC(false, level);
	SPI_finish();
	PG_RETURN_OID(view);
}

/* Returns the id of the rollup in the first argument, which the user must own. */
static int64
find_own_rollup(FunctionCallInfo fcinfo, Oid *query)
{
	Oid view = PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0);

	ms_catalog_spi("SELECT id, query::oid FROM mysql_shard._rollup(%u)", view);
	if (!object_ownercheck(RelationRelationId, view, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_VIEW, get_rel_name(view));
	*query = (Oid) ms_spi_integer(0, 2);
	return ms_spi_integer(0, 1);
}

Datum
ms_alter_rollup(PG_FUNCTION_ARGS)
{
	char *mode =
		PG_ARGISNULL(1) ? NULL : ms_trim(TextDatumGetCString(PG_GETARG_DATUM(1)));
	const char *polls = mode == NULL						? "NULL" :
						pg_strcasecmp(mode, "polling") == 0 ? "true" :
						pg_strcasecmp(mode, "binlog") == 0	? "false" :
															  NULL;
	Oid query;
	int64 id;

	if (polls == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown mode \"%s\"", mode),
				errhint("The modes are binlog and polling."));
	SPI_connect();
	id = find_own_rollup(fcinfo, &query);
	configure(id, ms_read_definition(query), polls, fcinfo, 2);
	SPI_finish();
	PG_RETURN_VOID();
}

Datum
ms_rebuild_rollup(PG_FUNCTION_ARGS)
{
	Oid query;
	int64 id;

	SPI_connect();
	id = find_own_rollup(fcinfo, &query);
	ms_restart_subscription(id);
	ms_catalog_spi(
		"UPDATE mysql_shard.capture_state SET as_of = NULL WHERE id = " INT64_FORMAT,
		id);
	SPI_finish();
	ms_call_worker_on_commit();
	PG_RETURN_VOID();
}
