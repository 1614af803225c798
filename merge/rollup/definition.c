/*
 * definition.c
 *		Checks that a query can be kept up to date, and takes it apart.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "fdw/compat.h"
#include "merge/rollup/definition.h"
#include "routing/access.h"

#define FOR_THE_READER "Leave it to the query that reads the rollup."

typedef struct Finishing
{
	const Definition *definition;
	Oid parts;
} Finishing;

static void
refuse(const char *reason, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot keep this query up to date: %s", reason),
			errhint("%s", hint));
}

static void
check_clauses(const Query *query)
{
	const char *clause = query->hasWindowFuncs		  ? "a window function" :
						 query->hasTargetSRFs		  ? "a set-returning function" :
						 query->distinctClause != NIL ? "DISTINCT" :
						 query->groupingSets != NIL	  ? "grouping sets" :
						 query->limitCount != NULL	  ? "LIMIT" :
						 query->limitOffset != NULL	  ? "OFFSET" :
						 query->sortClause != NIL	  ? "ORDER BY" :
														NULL;

	if (query->cteList != NIL || query->hasSubLinks || query->setOperations != NULL)
		refuse("it has a subquery", "A rollup reads one logical table, once.");
	if (clause != NULL)
		refuse(psprintf("it has %s", clause), FOR_THE_READER);
	if (!query->hasAggs && query->groupClause == NIL)
		refuse("it has neither an aggregate nor GROUP BY",
			   "Use an ordinary view, or a feed to follow single rows.");
}

/* Returns its index in the range table. */
static int
check_table(const Query *query)
{
	List *from = query->jointree->fromlist;
	const RangeTblEntry *entry;
	int varno;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		refuse("it does not read exactly one table",
			   "Group by the join's columns, and join when reading the rollup.");
	varno = linitial_node(RangeTblRef, from)->rtindex;
	entry = rt_fetch(varno, query->rtable);
	if (entry->rtekind != RTE_RELATION || !ms_is_shard_table(entry->relid))
		refuse(psprintf("\"%s\" is not a foreign table of mysql_shard_fdw",
						entry->eref->aliasname),
			   "Name the logical table itself.");
	if (entry->inh && find_inheritance_children(entry->relid, NoLock) != NIL)
		refuse("its table has inheritance children", "Write ONLY before its name.");
	return varno;
}

/* Such functions are stable because of the time zone; but age(x) reads the clock. */
static bool
follows_time_zone(Oid function)
{
	Oid *types;
	int count;

	if (get_func_signature(function, &types, &count) == CSTRINGOID ||
		get_func_namespace(function) != PG_CATALOG_NAMESPACE ||
		func_volatile(function) != PROVOLATILE_STABLE ||
		strcmp(get_func_name(function), "age") == 0)
		return false;
	for (int i = 0; i < count; i++)
	{
		if (types[i] == DATEOID || types[i] == TIMESTAMPOID ||
			types[i] == TIMESTAMPTZOID)
			return true;
	}
	return false;
}

static bool
check_function(Oid function, void *context)
{
	Definition *definition = context;

	if (func_volatile(function) == PROVOLATILE_IMMUTABLE)
		return false;
	if (!follows_time_zone(function))
		refuse(psprintf("function %s is not immutable", get_func_name(function)),
			   FOR_THE_READER);
	definition->uses_time_zone = true;
	return false;
}

/* Calls that are the same in every session, though their functions are only stable. */
static bool
ignores_time_zone(const FuncExpr *call)
{
	const Const *field;

	if (call->funcid != F_EXTRACT_TEXT_TIMESTAMPTZ &&
		call->funcid != F_DATE_PART_TEXT_TIMESTAMPTZ)
		return call->funcid == F_TO_CHAR_TIMESTAMP_TEXT ||
			   call->funcid == F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT;
	field = linitial(call->args);
	return IsA(field, Const) && !field->constisnull &&
		   pg_strcasecmp(TextDatumGetCString(field->constvalue), "epoch") == 0;
}

static bool
may_be_translated(const FuncExpr *call)
{
	const Const *format;
	const char *pattern;

	if (call->funcid != F_TO_CHAR_TIMESTAMP_TEXT &&
		call->funcid != F_TO_CHAR_TIMESTAMPTZ_TEXT)
		return false;
	format = lsecond(call->args);
	if (!IsA(format, Const) || format->constisnull)
		return true;
	pattern = TextDatumGetCString(format->constvalue);
	return strstr(pattern, "TM") != NULL || strstr(pattern, "tm") != NULL;
}

static bool
check_expression(Node *node, void *context)
{
	Definition *definition = context;

	if (node == NULL)
		return false;
	if (IsA(node, SQLValueFunction))
		refuse("it depends on the current time or user", FOR_THE_READER);
	if (IsA(node, GroupingFunc))
		refuse("it has GROUPING", FOR_THE_READER);
	if (IsA(node, FuncExpr) && may_be_translated((FuncExpr *) node))
		refuse("the format of to_char may depend on lc_time", FOR_THE_READER);
	if (IsA(node, Var))
	{
		if (((Var *) node)->varattno <= 0)
			refuse("it uses a whole row or a system column", "Name the columns.");
		definition->attnums =
			bms_add_member(definition->attnums, ((Var *) node)->varattno);
	}
	if (!IsA(node, FuncExpr) || !ignores_time_zone((FuncExpr *) node))
		(void) check_functions_in_node(node, check_function, context);
	return expression_tree_walker(node, check_expression, context);
}

static char *
sql_of(Oid relid, Node *expr)
{
	return psprintf(
		"(%s)", deparse_expression(expr, deparse_context_for("r", relid), false, true));
}

/* Has it the same number of decimals in all rows of a physical table? */
static bool
has_fixed_scale(const Node *node)
{
	if (exprType(node) != NUMERICOID || exprTypmod(node) >= 0 || IsA(node, Var) ||
		IsA(node, Const) ||
		(IsA(node, RelabelType) && IsA(((RelabelType *) node)->arg, Var)))
		return true;
	if (IsA(node, FuncExpr))
	{
		const FuncExpr *call = (const FuncExpr *) node;

		return call->funcid == F_NUMERIC_INT2 || call->funcid == F_NUMERIC_INT4 ||
			   call->funcid == F_NUMERIC_INT8 ||
			   (call->funcid == F_ROUND_NUMERIC_INT4 &&
				IsA(lsecond(call->args), Const));
	}
	if (IsA(node, OpExpr))
	{
		const OpExpr *op = (const OpExpr *) node;

		return (op->opfuncid == F_NUMERIC_ADD || op->opfuncid == F_NUMERIC_SUB ||
				op->opfuncid == F_NUMERIC_MUL) &&
			   has_fixed_scale(linitial(op->args)) &&
			   has_fixed_scale(lsecond(op->args));
	}
	return false;
}

static void
add_key(Definition *definition, const Node *expr, char *sql)
{
	GroupKey *key = palloc(sizeof(GroupKey));

	*key = (GroupKey){expr, sql};
	definition->keys = lappend(definition->keys, key);
}

static MeasureKind
kind_of(const Aggref *aggref)
{
	static const char *const names[] = {"count", "sum", "avg", "min", "max"};
	const char *name = get_func_name(aggref->aggfnoid);

	if (aggref->aggdistinct != NIL)
		refuse(psprintf("it has %s(DISTINCT ...)", name),
			   "Add the argument to GROUP BY, and aggregate when reading the rollup.");
	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (get_func_namespace(aggref->aggfnoid) == PG_CATALOG_NAMESPACE &&
			strcmp(name, names[i]) == 0)
			return (MeasureKind) i;
	}
	refuse(psprintf("aggregate %s is not supported", name),
		   "A rollup can keep count, sum, avg, min and max.");
	pg_unreachable();
}

static void
add_measure(Definition *definition, const Aggref *aggref)
{
	Measure *measure = palloc(sizeof(Measure));
	Node *argument = aggref->aggstar ?
						 NULL :
						 (Node *) linitial_node(TargetEntry, aggref->args)->expr;
	char *sql = argument != NULL ? sql_of(definition->relid, argument) : "1";
	MeasureKind kind = kind_of(aggref);
	bool adds = kind == MEASURE_SUM || kind == MEASURE_AVG;

	if (adds && aggref->aggtype == MONEYOID)
		refuse("it adds values of type money", "Declare the column as numeric.");
	if (aggref->aggfilter != NULL)
		sql = psprintf("CASE WHEN %s THEN %s END",
					   sql_of(definition->relid, (Node *) aggref->aggfilter), sql);

	/* A float that is added and taken away again must leave no trace. */
	if (adds && (aggref->aggtype == FLOAT4OID || aggref->aggtype == FLOAT8OID))
		sql = psprintf("%s::float8::text::numeric", sql);

	/* Nor may its decimals stay behind in a sum, where they would change avg. */
	else if (adds && argument != NULL && !has_fixed_scale(argument))
		add_key(definition, NULL, psprintf("scale(%s)", sql));

	*measure = (Measure){kind, aggref, sql};
	definition->measures = lappend(definition->measures, measure);
}

static Query *
query_of(Oid view)
{
	Relation relation = relation_open(view, AccessShareLock);
	Query *query = copyObject(get_view_query(relation));

	relation_close(relation, NoLock);
	AcquireRewriteLocks(query, true, false);
	return query;
}

Definition *
ms_read_definition(Oid view)
{
	Definition *definition = palloc0(sizeof(Definition));
	Query *query = query_of(view);
	List *aggrefs;
	List *targets;
	List *all;
	int varno;

	check_clauses(query);
	varno = check_table(query);
	definition->relid = rt_fetch(varno, query->rtable)->relid;

	targets = (List *) ms_ungrouped(query, (Node *) query->targetList);
	definition->having = ms_ungrouped(query, query->havingQual);
	all = list_make3(targets, definition->having, query->jointree->quals);
	ChangeVarNodes((Node *) all, varno, 1, 0);
	(void) check_expression((Node *) all, definition);

	definition->filter = query->jointree->quals != NULL ?
							 sql_of(definition->relid, query->jointree->quals) :
							 "true";
	foreach_node(SortGroupClause, clause, query->groupClause)
	{
		Node *expr = get_sortgroupclause_expr(clause, targets);

		if (!OidIsValid(clause->sortop))
			refuse(psprintf("it groups by type %s, which has no order",
							format_type_be(exprType(expr))),
				   "Cast the key to text.");
		add_key(definition, expr, sql_of(definition->relid, expr));
	}
	definition->ngroup_keys = list_length(definition->keys);

	foreach_node(TargetEntry, target, targets)
	{
		if (!target->resjunk)
			definition->outputs = lappend(definition->outputs, target);
	}
	aggrefs = pull_var_clause((Node *) list_make2(targets, definition->having),
							  PVC_INCLUDE_AGGREGATES);
	foreach_ptr(Aggref, aggref, list_union(NIL, aggrefs))
	{
		if (IsA(aggref, Aggref))
			add_measure(definition, aggref);
	}
	return definition;
}

static Node *
column_for(const Node *node, Oid parts, char letter, int index)
{
	const char *name = psprintf("%c%d", letter, index + 1);
	AttrNumber attnum = get_attnum(parts, name);

	if (attnum == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("table \"%s\" lacks column \"%s\"", get_rel_name(parts), name),
				errhint("Drop the rollup, and create it again."));
	return (Node *) makeVar(1, attnum, exprType(node), exprTypmod(node),
							exprCollation(node), 0);
}

static Node *
refer_to_parts(Node *node, void *context)
{
	const Finishing *finishing = context;

	if (node == NULL)
		return NULL;
	foreach_ptr(GroupKey, key, finishing->definition->keys)
	{
		if (equal(node, key->expr) && !IsA(node, Const))
			return column_for(node, finishing->parts, 'k', foreach_current_index(key));
	}
	foreach_ptr(Measure, measure, finishing->definition->measures)
	{
		if (equal(node, measure->aggref))
			return column_for(node, finishing->parts, 'c',
							  foreach_current_index(measure));
	}
	return expression_tree_mutator(node, refer_to_parts, context);
}

char *
ms_finishing_sql(const Definition *definition, Oid parts, Node *expr)
{
	return sql_of(parts, refer_to_parts(expr, &(Finishing){definition, parts}));
}
