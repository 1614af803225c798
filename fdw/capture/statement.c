/*
 * statement.c
 *		Tells what a statement in the binlog might have done.
 *
 * This is no parser.  Taking a statement for worse than it is costs a scan;
 * the opposite would leave a wrong answer.
 */
#include <string.h>

#include "fdw/capture/binlog.h"

static bool
is_word_byte(int byte)
{
	return (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z') ||
		   (byte >= 'A' && byte <= 'Z') || byte == '_' || byte == '$';
}

static int
fold(int byte)
{
	return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
}

static bool
starts_with(Bytes text, const char *prefix)
{
	for (size_t i = 0; prefix[i] != '\0'; i++)
	{
		if (i >= text.length || fold(text.data[i]) != fold((uint8_t) prefix[i]))
			return false;
	}
	return true;
}

static void
skip_past(Bytes *text, const char *end)
{
	while (text->length > 0 && !starts_with(*text, end))
		(void) ms_take(text, 1);
	(void) ms_take(text, strlen(end));
}

/* Comments that the server executes stay, and make the statement an unknown one. */
static void
skip_blanks(Bytes *text)
{
	while (text->length > 0)
	{
		if (text->data[0] <= ' ')
			(void) ms_take(text, 1);
		else if (starts_with(*text, "#") || starts_with(*text, "-- "))
			skip_past(text, "\n");
		else if (starts_with(*text, "/*") && !starts_with(*text, "/*!") &&
				 !starts_with(*text, "/*M!"))
		{
			(void) ms_take(text, 2);
			skip_past(text, "*/");
		}
		else
			break;
	}
}

static bool
take_word(Bytes *text, const char *word)
{
	size_t length = strlen(word);

	if (!starts_with(*text, word) ||
		(length < text->length && is_word_byte(text->data[length])))
		return false;
	(void) ms_take(text, length);
	skip_blanks(text);
	return true;
}

LoggedKind
ms_binlog_classify(Bytes statement, Bytes *rest)
{
	static const struct
	{
		const char *first;
		const char *second;
		LoggedKind kind;
	} openings[] = {
		{"BEGIN", NULL, LOGGED_HARMLESS},
		{"COMMIT", NULL, LOGGED_COMMIT},
		{"SAVEPOINT", NULL, LOGGED_HARMLESS},
		{"RELEASE", NULL, LOGGED_HARMLESS},
		{"ROLLBACK", NULL, LOGGED_ROLLBACK},
		{"XA", "START", LOGGED_XA_START},
		{"XA", "END", LOGGED_HARMLESS},
		{"XA", "COMMIT", LOGGED_XA_COMMIT},
		{"XA", "ROLLBACK", LOGGED_XA_ROLLBACK},
		{"ANALYZE", "TABLE", LOGGED_HARMLESS},
		{"OPTIMIZE", NULL, LOGGED_HARMLESS},
		{"FLUSH", NULL, LOGGED_HARMLESS},
		{"GRANT", NULL, LOGGED_HARMLESS},
		{"REVOKE", NULL, LOGGED_HARMLESS},
		{"SET", "PASSWORD", LOGGED_HARMLESS},
		{"TRUNCATE", NULL, LOGGED_TRUNCATE},
		{"DROP", "DATABASE", LOGGED_DROP_DATABASE},
		{"DROP", "SCHEMA", LOGGED_DROP_DATABASE},
		{"CREATE", "OR", LOGGED_OTHER}, /* may replace a database */
		{"CREATE", NULL, LOGGED_DDL},
		{"ALTER", NULL, LOGGED_DDL},
		{"DROP", "TABLE", LOGGED_DDL},
		{"DROP", "INDEX", LOGGED_DDL},
		{"RENAME", NULL, LOGGED_DDL},
	};

	skip_blanks(&statement);
	for (size_t i = 0; i < sizeof(openings) / sizeof(openings[0]); i++)
	{
		*rest = statement;
		if (take_word(rest, openings[i].first) &&
			(openings[i].second == NULL || take_word(rest, openings[i].second)))
			return openings[i].kind;
	}
	return statement.length == 0 ? LOGGED_HARMLESS : LOGGED_OTHER;
}

bool
ms_binlog_mentions(Bytes statement, const char *name)
{
	size_t length = strlen(name);
	bool inside_word = false;

	/* Quoting, or the client's character set, may spell such a name otherwise. */
	for (size_t i = 0; i < length; i++)
	{
		if ((uint8_t) name[i] > 127 || name[i] == '`' || name[i] == '"')
			return true;
	}

	for (; statement.length > 0; (void) ms_take(&statement, 1))
	{
		Bytes rest = statement;

		if (!inside_word && take_word(&rest, name))
			return true;

		/* A digit may be the end of a comment's version number. */
		inside_word =
			is_word_byte(statement.data[0]) && (inside_word || statement.data[0] > '9');
	}
	return false;
}
