/*
 * query.c
 *		Copying a ShardQuery, keeping it in a plan, and binding its parameters.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"

#include "fdw/compat.h"
#include "pushdown/query.h"
#include "pushdown/ranges.h"

/* No Param of this kind survives planning, so it is free to be ours. */
#define PARAM_PLACEHOLDER PARAM_SUBLINK

/* The fields that hold expressions. */
static const size_t expression_fields[] = {
	offsetof(ShardQuery, from),		  offsetof(ShardQuery, conditions),
	offsetof(ShardQuery, key_tests),  offsetof(ShardQuery, outputs),
	offsetof(ShardQuery, group_keys), offsetof(ShardQuery, buckets),
	offsetof(ShardQuery, having),	  offsetof(ShardQuery, limit),
	offsetof(ShardQuery, offset),	  offsetof(ShardQuery, sieves),
};

#define EXPRESSION_FIELD(query, i)                                                     \
	(*(Node **) ((char *) (query) + expression_fields[i]))

/* The packed form holds those fields, and then these. */
enum
{
	PACKED_STRUCT = lengthof(expression_fields),
	PACKED_TABLES,
	PACKED_ORDER,
	PACKED_WHOLE_BY,
	PACKED_NOTES,
	PACKED_ASSIGNED
};

ShardQuery *
ms_query_copy(const ShardQuery *query)
{
	ShardQuery *copy = palloc(sizeof(ShardQuery));

	*copy = *query;
	copy->tables = NIL;
	foreach_ptr(QueryTable, table, query->tables)
		copy->tables = lappend(copy->tables, memcpy(palloc(sizeof(QueryTable)), table,
													sizeof(QueryTable)));
	copy->conditions = list_copy(query->conditions);
	copy->outputs = list_copy(query->outputs);
	copy->order = list_copy(query->order);
	copy->notes = list_copy(query->notes);
	return copy;
}

/* Keeps a struct's plain fields; its pointers are to be set again by the caller. */
static Const *
pack_struct(const void *data, size_t size)
{
	return makeConst(BYTEAOID, -1, InvalidOid, -1,
					 PointerGetDatum(cstring_to_text_with_len(data, (int) size)), false,
					 false);
}

static void *
unpack_struct(const Const *packed)
{
	const bytea *data = DatumGetByteaPP(packed->constvalue);

	return memcpy(palloc(VARSIZE_ANY_EXHDR(data)), VARDATA_ANY(data),
				  VARSIZE_ANY_EXHDR(data));
}

List *
ms_query_pack(const ShardQuery *query)
{
	List *packed = NIL;
	List *tables = NIL;
	List *order = NIL;

	foreach_ptr(QueryTable, table, query->tables)
		tables = lappend(tables, list_make4(pack_struct(table, sizeof(QueryTable)),
											table->filters, table->anchor_attnums,
											table->attnums));
	foreach_ptr(SortKey, key, query->order)
		order = lappend(order, pack_struct(key, sizeof(SortKey)));

	for (int i = 0; i < lengthof(expression_fields); i++)
		packed = lappend(packed, EXPRESSION_FIELD(query, i));
	packed =
		list_concat(packed, list_make5(pack_struct(query, sizeof(ShardQuery)), tables,
									   order, query->whole_by, query->notes));
	return lappend(packed, query->assigned);
}

ShardQuery *
ms_query_unpack(List *packed)
{
	ShardQuery *query = unpack_struct(list_nth(packed, PACKED_STRUCT));

	for (int i = 0; i < lengthof(expression_fields); i++)
		EXPRESSION_FIELD(query, i) = list_nth(packed, i);
	query->whole_by = list_nth(packed, PACKED_WHOLE_BY);
	query->notes = list_nth(packed, PACKED_NOTES);
	query->assigned = list_nth(packed, PACKED_ASSIGNED);

	query->tables = query->order = NIL;
	foreach_node(List, fields, list_nth(packed, PACKED_TABLES))
	{
		QueryTable *table = unpack_struct(linitial(fields));

		table->filters = lsecond(fields);
		table->anchor_attnums = lthird(fields);
		table->attnums = lfourth(fields);
		query->tables = lappend(query->tables, table);
	}
	foreach_node(Const, key, (List *) list_nth(packed, PACKED_ORDER))
		query->order = lappend(query->order, unpack_struct(key));
	return query;
}

int
ms_query_output(ShardQuery *query, Expr *expr)
{
	foreach_ptr(Expr, output, query->outputs)
	{
		if (equal(output, expr))
			return foreach_current_index(output);
	}
	query->outputs = lappend(query->outputs, expr);
	return list_length(query->outputs) - 1;
}

Bitmapset *
ms_query_columns(const ShardQuery *query, Index varno)
{
	Bitmapset *offset_attnums = NULL;
	Bitmapset *attnums = NULL;

	for (int i = 0; i < lengthof(expression_fields); i++)
		pull_varattnos(EXPRESSION_FIELD(query, i), varno, &offset_attnums);
	foreach_member(member, offset_attnums)
		attnums = bms_add_member(attnums, member + FirstLowInvalidHeapAttributeNumber);
	return attnums;
}

Locality
ms_columns_locality(const Routing *routing, List *attnums)
{
	Bitmapset *fixed = NULL;

	foreach_int(attnum, attnums)
		fixed = bms_add_member(fixed, attnum);
	return ms_group_locality(routing, fixed);
}

static bool
depends_on_row(Node *node, void *inside_case)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
		case T_PlaceHolderVar:
		case T_Aggref:
		case T_GroupingFunc:
		case T_WindowFunc:
		case T_SubPlan:
		case T_AlternativeSubPlan:
		case T_CurrentOfExpr:
			return true;
		case T_CaseTestExpr:
			return inside_case == NULL;
		case T_CaseExpr:
			if (((CaseExpr *) node)->arg != NULL)
				inside_case = node;
			break;
		case T_ArrayCoerceExpr:
			inside_case = node;
			break;
		default:
			break;
	}
	return expression_tree_walker(node, depends_on_row, inside_case);
}

bool
ms_is_scan_constant(Node *node)
{
	/* These are parts of expressions, and have no value of their own. */
	if (IsA(node, List) || IsA(node, CaseWhen) || IsA(node, TargetEntry) ||
		IsA(node, RangeTblRef) || IsA(node, JoinExpr) || IsA(node, SortGroupClause))
		return false;
	return !depends_on_row(node, NULL) && !contain_volatile_functions(node);
}

static void
mutate_query(ShardQuery *query, Node *(*mutator)(Node *, void *), void *context)
{
	for (int i = 0; i < lengthof(expression_fields); i++)
		EXPRESSION_FIELD(query, i) = mutator(EXPRESSION_FIELD(query, i), context);
	foreach_ptr(QueryTable, table, query->tables)
		table->filters = (List *) mutator((Node *) table->filters, context);
}

static Node *
extract_parameter(Node *node, void *context)
{
	List **parameters = context;
	Param *placeholder;

	if (node == NULL || IsA(node, Const))
		return node;
	if (!ms_is_scan_constant(node))
		return expression_tree_mutator(node, extract_parameter, context);

	placeholder = makeNode(Param);
	placeholder->paramkind = PARAM_PLACEHOLDER;
	placeholder->paramtype = exprType(node);
	placeholder->paramtypmod = exprTypmod(node);
	placeholder->paramcollid = exprCollation(node);
	placeholder->location = -1;

	/* Equal expressions must stay equal, as outputs and group keys are matched. */
	*parameters = list_append_unique(*parameters, node);
	while (!equal(list_nth(*parameters, placeholder->paramid), node))
		placeholder->paramid++;
	return (Node *) placeholder;
}

List *
ms_query_extract_parameters(ShardQuery *query)
{
	List *parameters = NIL;

	mutate_query(query, extract_parameter, &parameters);
	return parameters;
}

static Node *
bind_parameter(Node *node, void *values)
{
	if (node == NULL || IsA(node, Const))
		return node;
	if (IsA(node, Param))
	{
		Node *value = list_nth(values, ((Param *) node)->paramid);

		return value != NULL ? value : node;
	}
	return expression_tree_mutator(node, bind_parameter, values);
}

ShardQuery *
ms_query_bind(const ShardQuery *query, List *values)
{
	ShardQuery *bound = ms_query_copy(query);

	if (values != NIL)
		mutate_query(bound, bind_parameter, values);
	mutate_query(bound, ms_time_ranges, NULL);
	return bound;
}
