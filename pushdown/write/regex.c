/*
 * regex.c
 *		Loosens a simple regular expression into LIKE patterns.
 *
 * Simple means literal text, dots, repeats and alternatives, perhaps all in one
 * pair of parentheses, which is what people and dashboards mostly write.
 */
#include "postgres.h"

#include <ctype.h>

#include "common/string.h"
#include "mb/pg_wchar.h"

#include "pushdown/write/writer.h"

/* Appends one character, or a gap; NULL if what comes is not simple. */
static const char *
append_atom(StringInfo pattern, const char *c)
{
	bool escaped = *c == '\\';
	bool gap;
	const char *next;

	c += escaped;
	if (*c == '\0' || (escaped ? !ispunct((unsigned char) *c) && !strchr("dsw", *c) :
								 strchr("^$()[]{}*+?", *c) != NULL))
		return NULL;
	gap = escaped ? isalpha((unsigned char) *c) : *c == '.';
	next = c + pg_mblen(c);

	if (gap || strspn(next, "*+?") > 0)
		appendStringInfoChar(pattern, '%');
	else
		appendStringInfo(pattern, "\\%.*s", (int) (next - c), c);
	return next + strspn(next, "*+?");
}

/* Whatever matches the expression matches one of the patterns; NIL if not simple. */
List *
ms_regex_patterns(const char *regex)
{
	bool at_start = regex[0] == '^';
	bool at_end = pg_str_endswith(regex, ")$");
	List *patterns = NIL;
	const char *c = regex;

	if (regex[at_start] == '(' && (at_end || pg_str_endswith(regex, ")")))
	{
		c += at_start + (strncmp(regex + at_start, "(?:", 3) == 0 ? 3 : 1);
		c = pnstrdup(c, strlen(c) - 1 - at_end);
	}
	else
		at_start = at_end = false;

	do
	{
		StringInfoData pattern;

		initStringInfo(&pattern);
		if (*c != '^' && !at_start)
			appendStringInfoChar(&pattern, '%');
		c += *c == '^';
		while (*c != '\0' && *c != '|' && !(*c == '$' && (c[1] == '\0' || c[1] == '|')))
		{
			if ((c = append_atom(&pattern, c)) == NULL)
				return NIL;
		}
		if (*c != '$' && !at_end)
			appendStringInfoChar(&pattern, '%');
		c += *c == '$';
		patterns = lappend(patterns, pattern.data);
	} while (*c++ == '|');
	return patterns;
}
