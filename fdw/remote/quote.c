/*
 * quote.c
 *		Writes names and values into MySQL statements.
 *
 * Nothing here relies on escapes, whose meaning depends on sql_mode: text is
 * quoted only if every byte stands for itself, and is sent in hex otherwise.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "fdw/remote/quote.h"

void
ms_append_name(StringInfo sql, const char *name)
{
	appendStringInfoCharMacro(sql, '`');
	for (const char *c = pg_server_to_any(name, (int) strlen(name), PG_UTF8); *c; c++)
	{
		if (*c == '`')
			appendStringInfoCharMacro(sql, '`');
		appendStringInfoCharMacro(sql, *c);
	}
	appendStringInfoCharMacro(sql, '`');
}

void
ms_append_table(StringInfo sql, const ShardDb *db, const char *table_name)
{
	ms_append_name(sql, db->dbname);
	appendStringInfoCharMacro(sql, '.');
	ms_append_name(sql, table_name);
}

static bool
is_plain_ascii(const char *text, int length)
{
	for (int i = 0; i < length; i++)
	{
		if (text[i] < ' ' || text[i] > '~' || text[i] == '\'' || text[i] == '\\')
			return false;
	}
	return true;
}

void
ms_append_text(StringInfo sql, const char *text, int length)
{
	const char *utf8;

	if (is_plain_ascii(text, length))
	{
		appendStringInfoCharMacro(sql, '\'');
		appendBinaryStringInfo(sql, text, length);
		appendStringInfoCharMacro(sql, '\'');
		return;
	}

	utf8 = pg_server_to_any(text, length, PG_UTF8);
	appendStringInfoString(sql, "_utf8mb4 ");
	ms_append_bytes(sql, utf8, utf8 == text ? length : (int) strlen(utf8));
}

void
ms_append_bytes(StringInfo sql, const char *bytes, int length)
{
	appendStringInfoString(sql, "x'");
	enlargeStringInfo(sql, 2 * length);
	sql->len += (int) hex_encode(bytes, length, sql->data + sql->len);
	appendStringInfoCharMacro(sql, '\'');
}
