/*
 * statement.c
 *		Tells what a statement in the binlog might have done.
 *
 * This is no parser.  Taking a statement for worse than it is costs a scan;
 * the opposite would leave a wrong answer.
 */
#include <string.h>

#include "fdw/capture/binlog.h"

#define PHRASE_WORDS 4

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

static bool
take_phrase(Bytes *text, const char *const words[PHRASE_WORDS])
{
	for (int i = 0; i < PHRASE_WORDS && words[i] != NULL; i++)
	{
		if (!take_word(text, words[i]))
			return false;
	}
	return true;
}

/* Without a query it makes an empty table, or leaves one that exists alone. */
static bool
creates_rows(Bytes definition)
{
	return ms_binlog_mentions(definition, "SELECT") ||
		   ms_binlog_mentions(definition, "TABLE") ||
		   ms_binlog_mentions(definition, "VALUES");
}

LoggedKind
ms_binlog_classify(Bytes statement, Bytes *rest)
{
	static const struct
	{
		const char *words[PHRASE_WORDS];
		LoggedKind kind;
	} openings[] = {
		{{"BEGIN"}, LOGGED_HARMLESS},
		{{"COMMIT"}, LOGGED_COMMIT},
		{{"SAVEPOINT"}, LOGGED_HARMLESS},
		{{"RELEASE"}, LOGGED_HARMLESS},
		{{"ROLLBACK"}, LOGGED_ROLLBACK},
		{{"XA", "START"}, LOGGED_XA_START},
		{{"XA", "END"}, LOGGED_HARMLESS},
		{{"XA", "COMMIT"}, LOGGED_XA_COMMIT},
		{{"XA", "ROLLBACK"}, LOGGED_XA_ROLLBACK},
		{{"ANALYZE", "TABLE"}, LOGGED_HARMLESS},
		{{"OPTIMIZE"}, LOGGED_HARMLESS},
		{{"FLUSH"}, LOGGED_HARMLESS},
		{{"GRANT"}, LOGGED_HARMLESS},
		{{"REVOKE"}, LOGGED_HARMLESS},
		{{"SET", "PASSWORD"}, LOGGED_HARMLESS},
		{{"SET", "DEFAULT", "ROLE"}, LOGGED_HARMLESS},
		{{"TRUNCATE"}, LOGGED_TRUNCATE},
		{{"DROP", "DATABASE"}, LOGGED_DROP_DATABASE},
		{{"DROP", "SCHEMA"}, LOGGED_DROP_DATABASE},
		{{"DROP", "VIEW"}, LOGGED_HARMLESS},
		{{"DROP", "TRIGGER"}, LOGGED_HARMLESS},
		{{"DROP", "PROCEDURE"}, LOGGED_HARMLESS},
		{{"DROP", "FUNCTION"}, LOGGED_HARMLESS},
		{{"DROP", "EVENT"}, LOGGED_HARMLESS},
		{{"DROP", "USER"}, LOGGED_HARMLESS},
		{{"DROP", "ROLE"}, LOGGED_HARMLESS},
		{{"CREATE", "OR", "REPLACE", "ALGORITHM"}, LOGGED_HARMLESS}, /* a view */
		{{"CREATE", "OR"}, LOGGED_OTHER}, /* may replace a database */
		{{"CREATE"}, LOGGED_DDL},
		{{"ALTER"}, LOGGED_DDL},
		{{"DROP", "TABLE"}, LOGGED_DDL},
		{{"DROP", "INDEX"}, LOGGED_DDL},
		{{"RENAME"}, LOGGED_DDL},
	};

	skip_blanks(&statement);
	*rest = statement;
	if (take_word(rest, "CREATE") && take_word(rest, "TABLE") && !creates_rows(*rest))
		return LOGGED_HARMLESS;
	for (size_t i = 0; i < sizeof(openings) / sizeof(openings[0]); i++)
	{
		*rest = statement;
		if (take_phrase(rest, openings[i].words))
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
