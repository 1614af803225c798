/*
 * clause.c
 *		Reads the pieces of SQL that a job is given.
 *
 * Each is parsed at the end of a statement of its own, so that it cannot reach
 * out of the parentheses that it will later be put in.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "rewrite/rewriteManip.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "fdw/jobs/clause.h"
#include "fdw/setup/live.h"
#include "pushdown/planner.h"
#include "routing/access.h"

PG_FUNCTION_INFO_V1(ms_check_filter);
PG_FUNCTION_INFO_V1(ms_assigned_columns);

static const char *
table_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* Positions in errors are within our statement, and not the user's CALL. */
static void
show_statement(void *sql)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(sql);
	}
}

/* NULL unless there is just one statement. */
static Query *
analyze(const char *sql)
{
	ErrorContextCallback context = {error_context_stack, show_statement,
									unconstify(char *, sql)};
	Query *query = NULL;
	List *statements;

	error_context_stack = &context;
	statements = raw_parser(sql, RAW_PARSE_DEFAULT);
	if (list_length(statements) == 1 &&
		linitial_node(RawStmt, statements)->stmt_len == 0)
		query = parse_analyze_fixedparams(linitial(statements), sql, NULL, 0, NULL);
	error_context_stack = context.previous;
	return query;
}

static Node *
parse_filter(Oid relid, const char *text)
{
	const Query *query =
		analyze(psprintf("SELECT FROM %s WHERE %s", table_name(relid), text));

	if (query == NULL || query->setOperations || query->groupClause ||
		query->groupingSets || query->havingQual || query->windowClause ||
		query->sortClause || query->limitCount || query->limitOffset || query->rowMarks)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("the filter is more than a condition"),
				errhint("Give only what would follow WHERE, without a semicolon."));
	return query->jointree->quals;
}

Datum
ms_check_filter(PG_FUNCTION_ARGS)
{
	(void) parse_filter(PG_GETARG_OID(0), text_to_cstring(PG_GETARG_TEXT_PP(1)));
	PG_RETURN_VOID();
}

Datum
ms_assigned_columns(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	const Query *query = analyze(psprintf("UPDATE %s SET %s", table_name(relid),
										  text_to_cstring(PG_GETARG_TEXT_PP(1))));
	List *attnums = NIL;

	if (query == NULL || query->jointree->quals || query->returningList ||
		list_length(query->jointree->fromlist) > 1)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("the assignments are followed by more"),
				errhint("Give only what would follow SET; the filter is an argument "
						"of its own."));
	foreach_node(TargetEntry, target, query->targetList)
	{
		if (!target->resjunk)
			attnums = lappend_int(attnums, target->resno);
	}
	return ms_column_names(relid, attnums);
}

static void
add_conditions(Filter *filter, Node *quals)
{
	QueryTable *table = linitial(filter->query->tables);
	const Routing *routing = filter->writer.tables[0].table->routing;

	foreach_ptr(Expr, clause, make_ands_implicit(expression_planner((Expr *) quals)))
	{
		bool usable = !checkExprHasSubLink((Node *) clause);

		if (usable)
			table->filters =
				list_concat(table->filters,
							ms_pruning_filters(routing, JOB_VARNO, list_make1(clause)));
		if (usable && ms_refusal(filter->query, USE_FILTER, clause) == NULL)
			filter->query->conditions = lappend(filter->query->conditions, clause);
		else
			filter->whole = false;
	}
}

Filter *
ms_read_filter(LogicalTable *table, const char *text)
{
	Filter *filter = palloc0(sizeof(Filter));
	QueryTable *scanned = palloc0(sizeof(QueryTable));
	RangeTblRef *from = makeNode(RangeTblRef);
	List *values = NIL;

	scanned->varno = from->rtindex = JOB_VARNO;
	scanned->relid = table->routing->relid;
	filter->query = palloc0(sizeof(ShardQuery));
	filter->query->tables = list_make1(scanned);
	filter->query->from = (Node *) from;
	filter->whole = true;
	ms_writer_init(&filter->writer, filter->query);
	filter->writer.tables[0].table = table;
	if (text != NULL)
		add_conditions(filter, parse_filter(scanned->relid, text));

	foreach_ptr(Node, parameter, ms_query_extract_parameters(filter->query))
		values = lappend(values, evaluate_expr((Expr *) parameter, exprType(parameter),
											   exprTypmod(parameter),
											   exprCollation(parameter)));
	filter->query = ms_query_bind(filter->query, values);
	scanned = linitial(filter->query->tables);
	filter->shards = ms_prune(table->routing, JOB_VARNO, scanned->filters);
	return filter;
}

const char *
ms_filter_sql(Filter *filter, int shard)
{
	const char *sql;

	filter->writer.tables[0].shard = shard;
	sql = ms_write_filter(&filter->writer, filter->query->conditions);
	if (filter->writer.refusal == NULL)
		return sql;
	filter->writer.refusal = NULL;
	filter->whole = false;
	return "TRUE";
}

const char *
ms_column_sql(Filter *filter, int shard, AttrNumber attnum, OutputForm *form)
{
	const LogicalColumn *column = &filter->writer.tables[0].table->columns[attnum - 1];

	filter->writer.tables[0].shard = shard;
	return ms_fetch_column(
		&filter->writer,
		makeVar(JOB_VARNO, attnum, column->type, column->typmod, InvalidOid, 0), form);
}

LogicalTable *
ms_open_table(Oid relid, RemoteSession **session)
{
	const Routing *routing;

	ms_lock_for_reading(relid);
	routing = ms_routing_get(relid);
	*session = ms_session_open(routing->server, GetUserId(), NULL);
	return ms_logical_table(ms_routing_refresh(routing, *session, 0, NIL));
}

AttrNumber
ms_column_number(Oid relid, const char *name)
{
	AttrNumber attnum = get_attnum(relid, name);

	if (attnum <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("\"%s\" has no column \"%s\"", get_rel_name(relid), name));
	return attnum;
}

Datum
ms_column_names(Oid relid, List *attnums)
{
	ArrayBuildState *names = initArrayResult(NAMEOID, CurrentMemoryContext, false);

	foreach_int(attnum, attnums)
		accumArrayResult(
			names,
			DirectFunctionCall1(namein, CStringGetDatum(get_attname(
											relid, (AttrNumber) attnum, false))),
			false, NAMEOID, CurrentMemoryContext);
	return makeArrayResult(names, CurrentMemoryContext);
}

List *
ms_column_numbers(Oid relid, Datum names)
{
	ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(names), 0, NULL);
	List *attnums = NIL;
	Datum name;
	bool isnull;

	while (array_iterate(iterator, &name, &isnull))
		attnums = lappend_int(
			attnums,
			ms_column_number(relid, isnull ? "" : NameStr(*DatumGetName(name))));
	return attnums;
}
