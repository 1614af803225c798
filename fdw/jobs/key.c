/*
 * key.c
 *		Addresses a shard's rows by its own key, in MySQL's own order.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "fdw/compat.h"
#include "fdw/jobs/key.h"

#define DIGITS "0123456789"

const Layout *
ms_keyed_layout(const LogicalTable *table, int shard)
{
	const Layout *layout = ms_layout(table, shard);

	if (layout->key == NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("shard %s has no key to walk by", ms_shard_name(table, shard)),
				errhint("Give it a primary key."));
	return layout;
}

char *
ms_fetch_list(List *columns)
{
	List *items = NIL;

	foreach_ptr(StoredColumn, column, columns)
		items = lappend(items, unconstify(char *, column->fetch));
	return ms_join_words(items);
}

char *
ms_row_literals(List *columns, const RemoteResult *result, int first)
{
	StringInfoData literals;
	char *copy;

	if (list_length(columns) == 1)
		return ms_copied_literal(linitial(columns), result, first);

	initStringInfo(&literals);
	foreach_ptr(StoredColumn, column, columns)
	{
		char *literal = ms_copied_literal(column, result, first++);

		if (literals.len > 0)
			appendStringInfoCharMacro(&literals, ',');
		appendStringInfoString(&literals, literal);
		pfree(literal);
	}
	copy = pstrdup(literals.data);
	pfree(literals.data);
	return copy;
}

/* Where the literal that starts here ends. */
static const char *
skip_literal(const char *c)
{
	for (bool quoted = false; *c != '\0' && (quoted || *c != ','); c++)
		quoted ^= *c == '\'';
	return c;
}

char *
ms_keys_condition(const Layout *layout, List *keys)
{
	StringInfoData sql;

	initStringInfo(&sql);
	if (list_length(layout->key) == 1)
		return psprintf("%s IN (%s)", ((StoredColumn *) linitial(layout->key))->quoted,
						ms_join_words(keys));

	/* MariaDB finds no index for a list of just one row. */
	if (list_length(keys) > MOST_COMPOSITE_KEYS)
	{
		foreach_ptr(StoredColumn, column, layout->key)
			appendStringInfo(&sql, "%c%s", sql.len > 0 ? ',' : '(', column->quoted);
		foreach_ptr(const char, key, keys)
			appendStringInfo(&sql, "%s(%s)",
							 foreach_current_index(key) == 0 ? ") IN (" : ",", key);
		appendStringInfoChar(&sql, ')');
		return sql.data;
	}

	foreach_ptr(const char, key, keys)
	{
		const char *separator = sql.len > 0 ? " OR " : "(";

		foreach_ptr(StoredColumn, column, layout->key)
		{
			const char *end = skip_literal(key);

			appendStringInfo(&sql, "%s%s = %.*s", separator, column->quoted,
							 (int) (end - key), key);
			key = end + (*end != '\0');
			separator = " AND ";
		}
	}
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

List *
ms_keys_conditions(const Layout *layout, List *keys)
{
	int most = list_length(layout->key) == 1 ? MOST_SIMPLE_KEYS : MOST_COMPOSITE_KEYS;
	List *conditions = NIL;
	List *some = NIL;

	foreach_ptr(char, key, keys)
	{
		some = lappend(some, key);
		if (list_length(some) == most ||
			foreach_current_index(key) == list_length(keys) - 1)
		{
			conditions = lappend(conditions, ms_keys_condition(layout, some));
			some = NIL;
		}
	}
	return conditions;
}

/* An ENUM is ordered by its number, but compared by its label. */
static const char *
ordered_form(const StoredColumn *column)
{
	return column->labels != NIL ? psprintf("CONCAT(%s)", column->quoted) :
								   column->quoted;
}

char *
ms_key_order(const Layout *layout)
{
	List *items = NIL;

	foreach_ptr(StoredColumn, column, layout->key)
		items = lappend(items, unconstify(char *, ordered_form(column)));
	return ms_join_words(items);
}

static bool
is_literal_for(const StoredColumn *column, const char *literal)
{
	const char *opening = column->spelling == SPELL_QUOTED ? "'" :
						  column->charset == NULL ? "x'" :
													psprintf("_%s x'", column->charset);

	if (column->spelling == SPELL_NUMBER)
		return literal[strspn(literal, DIGITS "+-.e")] == '\0' && literal[0] != '\0';
	if (strncmp(literal, opening, strlen(opening)) != 0)
		return false;
	literal += strlen(opening);
	return strcmp(literal + strspn(literal, DIGITS "abcdef-:. "), "'") == 0;
}

char *
ms_after_key(const Layout *layout, const char *key)
{
	const char *equal = "";
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_ptr(StoredColumn, column, layout->key)
	{
		const char *end = skip_literal(key);
		const char *literal = pnstrdup(key, end - key);

		if (!is_literal_for(column, literal) ||
			(*end == '\0') != (column == llast(layout->key)))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the job's position does not fit the shard's key"),
					errdetail("The key has changed since the job began."));
		appendStringInfo(&sql, "%s%s%s > %s", sql.len > 0 ? " OR " : "(", equal,
						 ordered_form(column), literal);
		equal = psprintf("%s%s = %s AND ", equal, ordered_form(column), literal);
		key = end + 1;
	}
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

char *
ms_share_before_key(const Layout *layout, const char *key)
{
	const StoredColumn *first = linitial(layout->key);
	const char *literal = pnstrdup(key, skip_literal(key) - key);

	if (first->spelling != SPELL_NUMBER || !is_literal_for(first, literal))
		return NULL;
	return psprintf("(%s + 0e0 - MIN(%s)) / NULLIF(MAX(%s) + 0e0 - MIN(%s), 0)",
					literal, first->quoted, first->quoted, first->quoted);
}

int
ms_find_shard(const Routing *routing, int32 db_index, const char *table_name)
{
	for (int i = 0; i < routing->nshards; i++)
	{
		if (routing->shards[i].db->db_index == db_index &&
			strcmp(routing->shards[i].table_name, table_name) == 0)
			return i;
	}
	return -1;
}

int
ms_require_shard(const Routing *routing, int32 db_index, const char *table_name)
{
	int shard = ms_find_shard(routing, db_index, table_name);

	if (shard < 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("no rule of \"%s\" names table %s (db_index %d) any more",
					   get_rel_name(routing->relid), table_name, db_index),
				errhint("Put the rule back until the job has ended."));
	return shard;
}
