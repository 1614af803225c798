/*
 * select.c
 *		Writes the clauses of a SELECT.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "pushdown/write/select.h"

/* A temporary table of this many groups stays in memory. */
#define FEW_GROUPS 20000

/* A search repeats each key a dozen times, and MySQL plans megabytes for minutes. */
#define MAX_CUT_LENGTH 16384

/* So short an expression is named in full, even with its columns qualified. */
#define MAX_UNTAGGED_LENGTH 128

/*
 * PostgreSQL and MySQL put NULLs at opposite ends, and an index cannot serve
 * ORDER BY x IS NULL, x.  So rows with and without a first key are asked for
 * apart, and merged like those of two shards.
 */
typedef enum Part
{
	PART_ALL,
	PART_VALUES,
	PART_NULLS
} Part;

static void
mark_nullable(Writer *writer, Node *from, bool nullable)
{
	if (IsA(from, RangeTblRef))
		ms_writer_table(writer, ((RangeTblRef *) from)->rtindex)->nullable = nullable;
	else
	{
		JoinExpr *join = castNode(JoinExpr, from);

		mark_nullable(writer, join->larg, nullable);
		mark_nullable(writer, join->rarg, nullable || join->jointype != JOIN_INNER);
	}
}

/* Collations that headers cannot tell apart might differ, which a UNION refuses. */
char *
ms_union_column(const WriterTable *table, AttrNumber attnum)
{
	const ColumnType *type = ms_column_type(table->table, table->shard, attnum);
	const char *name = table->table->columns[attnum - 1].quoted;

	return type->collation_unsure ?
			   psprintf("%1$s COLLATE %2$s_bin %1$s", name, type->charset) :
			   pstrdup(name);
}

void
ms_writer_init(Writer *writer, const ShardQuery *query)
{
	*writer = (Writer){.ntables = list_length(query->tables),
					   .examines_many = query->examines_many,
					   .regroups = ((QueryTable *) linitial(query->tables))->reach ==
								   REACH_ALL};
	writer->tables = palloc(writer->ntables * sizeof(WriterTable));
	foreach_ptr(QueryTable, table, query->tables)
	{
		int n = foreach_current_index(table);

		writer->tables[n] =
			(WriterTable){.varno = table->varno,
						  .table = ms_logical_table(ms_routing_get(table->relid)),
						  .shard = -1,
						  .alias = writer->ntables > 1 ? psprintf("t%d.", n + 1) : "",
						  .one_shard = table->reach != REACH_ALL};
	}
	mark_nullable(writer, query->from, false);
}

static const char *
write_output(Writer *writer, Expr *expr, OutputForm *form)
{
	Fragment *value;

	if (IsA(expr, Var))
		return ms_fetch_column(writer, (Var *) expr, form);
	value = ms_write(writer, expr);
	*form = (OutputForm){.scale = value->scale, .ticks = value->ticks};
	return ms_sql(writer, value);
}

/* Would reading the output give the very value that PostgreSQL computes? */
static void
check_output(Writer *writer, Expr *expr)
{
	const Fragment *value = IsA(expr, Var) ? NULL : ms_write(writer, expr);
	OutputForm form;

	if (value == NULL && writer->regroups &&
		strchr("itu", ms_value_class(exprType((Node *) expr))) == NULL)
		ms_refuse(writer, "a UNION might change a column's type");
	else if (value != NULL && value->scale_sql != NULL)
		ms_refuse(writer, "a numeric's scale differs from row to row");
	else if (value != NULL && strchr("?cx", value->class) != NULL)
		ms_refuse(writer, "MySQL cannot compute a value of this type");
	write_output(writer, expr, &form);
}

static void
check_group_key(Writer *writer, Expr *expr)
{
	Fragment *value = ms_write(writer, expr);

	/* A bucket or the bare column will do, see grouping.c. */
	if (writer->laborious)
		ms_refuse(writer, "MySQL would be slow to divide exactly");
	if (IS_TEXT_CLASS(value->class))
		ms_check_collation(writer, exprCollation((Node *) expr), false);
	check_output(writer, expr);
}

static const char *
sortable_sql(Writer *writer, const Fragment *value)
{
	if (value->class == CLASS_OTHER || value->class == CLASS_BITS)
		ms_refuse(writer, "MySQL cannot order values of this type");
	if ((IS_TEXT_CLASS(value->class) || value->class == CLASS_BYTES) &&
		value->size >= REMOTE_SORT_LENGTH)
		ms_refuse(writer, "MySQL orders strings by no more than %d bytes",
				  REMOTE_SORT_LENGTH);
	if (IS_TEXT_CLASS(value->class))
		return ms_text_bytes(writer, value);
	if (value->column != NULL && value->valid == NULL && value->class != CLASS_UUID)
		return value->column;
	return ms_sql(writer, value);
}

static void
try_usage(Writer *writer, Usage usage, Expr *expr)
{
	switch (usage)
	{
		case USE_FILTER:
			ms_write_filter(writer, list_make1(expr));
			break;
		case USE_CUT:
			if (ms_written_length(ms_write_filter(writer, list_make1(expr))) >
				MAX_CUT_LENGTH)
				ms_refuse(writer, "a sort key is too long to search by");
			break;
		case USE_SIEVE:
			ms_write_sieve(writer, expr);
			break;
		case USE_GROUP_KEY:
			check_group_key(writer, expr);
			break;
		case USE_OUTPUT:
			check_output(writer, expr);
			break;
		case USE_BUCKET:
			ms_write_bucket(writer, expr);
			check_output(writer, ms_bucket_argument(expr));
			break;
		case USE_ORDER:
			sortable_sql(writer, ms_write(writer, expr));
			if (OidIsValid(exprCollation((Node *) expr)))
				ms_check_collation(writer, exprCollation((Node *) expr), true);
			break;
	}
}

const char *
ms_refusal(const ShardQuery *query, Usage usage, Expr *expr)
{
	Writer writer;

	ms_writer_init(&writer, query);
	writer.planning = true;
	do
		try_usage(&writer, usage, expr);
	while (writer.refusal == NULL && ++writer.variant < writer.nvariants);
	if (writer.may_raise &&
		(usage == USE_SIEVE || (query->speculative && usage != USE_FILTER)))
		ms_refuse(&writer, "an expression might fail on a row that the query drops");
	return writer.refusal;
}

static void
append_list(StringInfo sql, const char *keyword, List *items, const char *separator)
{
	foreach_ptr(char, item, items)
	{
		appendStringInfoString(sql,
							   foreach_current_index(item) == 0 ? keyword : separator);
		appendStringInfoString(sql, item);
	}
}

static List *
add_item(List *items, const char *item)
{
	return lappend(items, unconstify(char *, item));
}

static List *
add_filter(Writer *writer, List *items, List *conditions)
{
	return conditions == NIL ? items :
							   add_item(items, ms_write_filter(writer, conditions));
}

/* A shard whose types rule a sieve out does without it. */
static List *
add_sieves(Writer *writer, List *items, List *sieves)
{
	foreach_ptr(Expr, sieve, sieves)
	{
		const char *refusal = writer->refusal;
		const char *sql = ms_write_sieve(writer, sieve);

		if (writer->refusal == NULL)
			items = add_item(items, sql);
		writer->refusal = refusal;
	}
	return items;
}

/* A semi or anti join becomes a filter, which is added to *filters. */
static const char *
write_from(Writer *writer, Node *from, List **filters)
{
	List *on = NIL;
	JoinExpr *join;
	const char *left;
	const char *right;
	StringInfoData sql;

	if (IsA(from, RangeTblRef))
	{
		int n = (int) (ms_writer_table(writer, ((RangeTblRef *) from)->rtindex) -
					   writer->tables);

		return psprintf(writer->ntables > 1 ? "%c%c t%d" : "%c%c", TABLE_MARK, 'A' + n,
						n + 1);
	}

	join = castNode(JoinExpr, from);
	left = write_from(writer, join->larg, filters);
	right = write_from(writer, join->rarg, &on);
	on = add_item(on, ms_write_filter(writer, (List *) join->quals));

	initStringInfo(&sql);
	if (join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI)
	{
		appendStringInfo(&sql, "%sEXISTS (SELECT 1 FROM %s",
						 join->jointype == JOIN_ANTI ? "NOT " : "", right);
		append_list(&sql, " WHERE ", on, " AND ");
		*filters = add_item(*filters, psprintf("%s)", sql.data));
		return left;
	}

	appendStringInfo(&sql,
					 IsA(join->rarg, JoinExpr) ? "%s %sJOIN (%s)" : "%s %sJOIN %s",
					 left, join->jointype == JOIN_LEFT ? "LEFT " : "", right);
	append_list(&sql, " ON ", on, " AND ");
	return sql.data;
}

/*
 * To save a temporary table MySQL would walk an index on the key, and look every
 * row up for its other columns.  With few groups that is several times slower.
 */
static bool
should_hide_index(const Writer *writer, const ShardQuery *query, const Fragment *key)
{
	return key->column != NULL && key->source->indexed &&
		   (key->class == CLASS_INTEGER || key->class == CLASS_NUMERIC) &&
		   query->limit == NULL && query->rows_per_shard < FEW_GROUPS &&
		   query->examines_many && !list_member(writer->present, key->var) &&
		   list_length(query->tables) == 1 &&
		   bms_num_members(ms_query_columns(query, key->var->varno)) >
			   list_length(query->group_keys);
}

static List *
add_grouping(List *items, const char *item, List *outputs)
{
	/* By position, MySQL computes an expression once. */
	foreach_ptr(char, output, outputs)
	{
		if (strcmp(output, item) == 0)
			item = psprintf("%d", foreach_current_index(output) + 1);
	}
	foreach_ptr(char, earlier, items)
	{
		if (strcmp(earlier, item) == 0)
			return items;
	}
	return add_item(items, item);
}

/*
 * MySQL names a temporary table's column after the start of its expression, and
 * cannot move the table to disk if two of its keys have one name.
 */
static List *
with_distinct_starts(List *items)
{
	ListCell *cell;

	for_each_from(cell, items, 1)
	{
		if (strlen(lfirst(cell)) > MAX_UNTAGGED_LENGTH)
			lfirst(cell) = psprintf("IF(%d, %s, NULL)", foreach_current_index(cell),
									(char *) lfirst(cell));
	}
	return items;
}

static List *
write_grouping(Writer *writer, const ShardQuery *query, List *outputs)
{
	List *items = NIL;

	foreach_ptr(Expr, key, query->group_keys)
	{
		Fragment *value = ms_write(writer, key);
		const char *item = ms_grouping_sql(writer, value);

		if (items == NIL && should_hide_index(writer, query, value))
			item = psprintf("%s + 0", item);
		items = add_grouping(items, item, IsA(key, Var) ? NIL : outputs);
	}
	foreach_ptr(Expr, bucket, query->buckets)
	{
		foreach_ptr(char, item, ms_write_bucket(writer, bucket))
			items = add_grouping(items, item, IsA(bucket, Var) ? NIL : outputs);
	}
	return with_distinct_starts(items);
}

/* Adds the columns that have a value in every row that the conditions pass. */
static List *
add_present_columns(List *columns, List *conditions)
{
	foreach_ptr(Node, condition, conditions)
	{
		List *operands = NIL;

		if (IsA(condition, OpExpr))
			operands = ((OpExpr *) condition)->args;
		else if (IsA(condition, ScalarArrayOpExpr) &&
				 ((ScalarArrayOpExpr *) condition)->useOr)
			operands = ((ScalarArrayOpExpr *) condition)->args;
		else if (IsA(condition, RowCompareExpr))
			operands = list_make1(linitial(((RowCompareExpr *) condition)->largs));
		else if (IsA(condition, NullTest) &&
				 ((NullTest *) condition)->nulltesttype == IS_NOT_NULL)
			operands = list_make1(((NullTest *) condition)->arg);
		else if (is_andclause(condition))
			columns = add_present_columns(columns, ((BoolExpr *) condition)->args);

		foreach_ptr(Node, operand, operands)
		{
			Node *column = strip_implicit_coercions(operand);

			if (IsA(column, Var))
				columns = list_append_unique(columns, column);
		}
	}
	return columns;
}

/*
 * Tests once that these columns' dates are valid, so that the rest of the
 * statement can use them bare.
 */
static List *
require_values(Writer *writer, List *columns)
{
	List *tests = NIL;

	foreach_node(Var, column, columns)
	{
		const Fragment *date = IS_MOMENT_CLASS(ms_value_class(column->vartype)) ?
								   ms_write_column(writer, column) :
								   NULL;

		if (date != NULL && date->valid != NULL)
			tests = add_item(tests, date->valid);
	}
	writer->present = columns;
	return tests;
}

static bool
misplaces_nulls(const Fragment *value, const SortKey *key)
{
	return !value->not_null && key->nulls_first == key->descending;
}

static List *
write_order(Writer *writer, const ShardQuery *query, Part part)
{
	const Fragment *at_risk = NULL;
	bool hides_index = false;
	List *items = NIL;

	foreach_ptr(SortKey, key, query->order)
	{
		Fragment *value = ms_write(writer, list_nth(query->outputs, key->output));

		if (foreach_current_index(key) == 0 && part == PART_NULLS)
			continue;
		hides_index |= at_risk != NULL && key->descending;
		if ((query->limit != NULL || query->skips_offset) &&
			ms_may_be_read_forwards(writer, value))
			at_risk = value;
		if (misplaces_nulls(value, key))
			items = add_item(items, psprintf("%s%s", ms_null_test(value),
											 key->nulls_first ? " DESC" : ""));
		items = add_item(items, psprintf("%s%s", sortable_sql(writer, value),
										 key->descending ? " DESC" : ""));
	}

	/* No index gives this order, so MySQL reads the table once and sorts the sample. */
	if (query->sample > 0 && query->one_stream)
		items = add_item(items, "RAND()");
	else if (hides_index)
		items = add_item(items, psprintf("COALESCE(%s)", at_risk->column));

	/* Or else MariaDB sorts the groups. */
	return items == NIL && (query->group_keys != NIL || query->buckets != NIL) ?
			   list_make1("NULL") :
			   items;
}

/* One table's part of a database's groups.  The keys, all columns, keep their names. */
static const char *
write_partial_groups(Writer *writer, const ShardQuery *query, List *filters)
{
	List *outputs = NIL;
	StringInfoData sql;

	foreach_node(Var, key, query->group_keys)
		outputs = add_item(outputs, ms_union_column(&writer->tables[0], key->varattno));
	foreach_node(String, partial, writer->partials)
		outputs = add_item(outputs, psprintf("%s `#%d`", strVal(partial),
											 foreach_current_index(partial) + 1));
	writer->partials = NIL;

	initStringInfo(&sql);
	append_list(&sql, "SELECT ", outputs, ", ");
	appendStringInfo(&sql, " FROM %cA", TABLE_MARK);
	append_list(&sql, " WHERE ", filters, " AND ");
	append_list(&sql, " GROUP BY ", write_grouping(writer, query, NIL), ", ");
	return sql.data;
}

/* first_key is NULL for PART_ALL. */
static Select *
write_select(Writer *writer, const ShardQuery *query, Part part,
			 const Fragment *first_key)
{
	Select *select = palloc0(sizeof(Select));
	List *present = add_present_columns(NIL, query->conditions);
	List *outputs = NIL;
	List *validity;
	List *filters;
	StringInfoData sql;

	writer->bounds = writer->equated = NIL;
	if (part == PART_VALUES)
		present = lappend(present, unconstify(Var *, first_key->var));
	validity = require_values(writer, present);
	filters = list_concat(add_filter(writer, NIL, query->conditions), validity);
	filters = add_sieves(writer, filters, query->sieves);
	if (part == PART_VALUES && first_key->valid == NULL)
		filters = add_item(filters, psprintf("%s IS NOT NULL", first_key->column));
	if (part == PART_NULLS)
		filters = add_item(filters, ms_null_search(writer, first_key));
	if (query->sample > 0)
		filters = lcons(psprintf("RAND() < %e", query->sample), filters);

	select->forms = palloc(list_length(query->outputs) * sizeof(OutputForm));
	foreach_ptr(Expr, output, query->outputs)
		outputs = add_item(outputs,
						   write_output(writer, output,
										&select->forms[foreach_current_index(output)]));

	initStringInfo(&sql);
	append_list(&sql, "SELECT ", outputs != NIL ? outputs : list_make1("1"), ", ");
	appendStringInfo(&sql, writer->regroups ? " FROM %s t" : " FROM %s",
					 write_from(writer, query->from, &filters));
	append_list(&sql, " WHERE ", writer->regroups ? NIL : filters, " AND ");
	append_list(&sql, " GROUP BY ", write_grouping(writer, query, outputs), ", ");
	append_list(&sql, " HAVING ", add_filter(writer, NIL, query->having), " AND ");
	append_list(&sql, " ORDER BY ", write_order(writer, query, part), ", ");

	if (writer->regroups)
		select->each_table = write_partial_groups(writer, query, filters);
	writer->present = NIL;
	select->sql = sql.data;
	return select;
}

/* The first sort key, if an index could serve the order but for its NULLs. */
static const Fragment *
key_to_split_by(Writer *writer, const ShardQuery *query)
{
	const SortKey *key;
	const Fragment *value;

	if (query->order == NIL || query->grouped || !query->examines_many ||
		query->one_stream)
		return NULL;
	key = linitial(query->order);
	writer->present = add_present_columns(NIL, query->conditions);
	value = ms_write(writer, list_nth(query->outputs, key->output));
	writer->present = NIL;

	if (value->column == NULL || !value->source->indexed ||
		(value->valid == NULL && !misplaces_nulls(value, key)) ||
		(IS_TEXT_CLASS(value->class) && !ms_collates_exactly(value->source)))
		return NULL;
	return value;
}

List *
ms_write_selects(Writer *writer, const ShardQuery *query)
{
	const Fragment *key = key_to_split_by(writer, query);
	Select *values =
		write_select(writer, query, key != NULL ? PART_VALUES : PART_ALL, key);

	if (key == NULL)
		return list_make1(values);
	return list_make2(values, write_select(writer, query, PART_NULLS, key));
}
