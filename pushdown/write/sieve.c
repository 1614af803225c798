/*
 * sieve.c
 *		Loose tests for filters that only PostgreSQL can apply exactly.
 *
 * A sieve passes at least the rows that its filter does, and the filter still
 * runs on what comes through.  It may therefore be left out at any time.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "fdw/remote/quote.h"
#include "pushdown/write/writer.h"

/* Each alternative repeats the subject, and is one more pass over every value. */
#define MAX_ALTERNATIVES 64
#define MAX_SUBJECT_LENGTH 2048

/* MySQL's LIKE recurses at each %. */
#define MAX_PATTERN_LENGTH 256

/*
 * Letters that some locale makes of a character beyond ASCII: the Kelvin sign
 * becomes k, a ligature FI, and so on.
 */
#define LOWERED_FROM_AFAR "ik"
#define RAISED_FROM_AFAR "afhijlnstwy"

/* subject = operand, or LIKE, ~ or their caseless forms; with ANY, the operand is an
 * array. */
typedef struct Match
{
	const char *name; /* of the operator */
	Oid collation;
	Expr *subject;
	Expr *operand;
} Match;

/* Hebrew to Myanmar, kana and Han, Hangul. */
static bool
has_no_case(pg_wchar code)
{
	return (code >= 0x0590 && code <= 0x109F) || (code >= 0x3000 && code <= 0x9FFF) ||
		   (code >= 0xAC00 && code <= 0xD7A3);
}

/* A LIKE pattern with % for each character that a change of case might have made. */
static const char *
loosen_pattern(const char *text, bool is_pattern, const char *unsure_letters)
{
	bool after_gap = false;
	StringInfoData loose;

	initStringInfo(&loose);
	for (const char *c = text; *c != '\0'; c += pg_mblen(c))
	{
		bool cut = c - text > MAX_PATTERN_LENGTH;
		bool gap = cut || (is_pattern && (*c == '%' || *c == '_'));

		if (is_pattern && *c == '\\' && *++c == '\0')
			return "%";
		gap |= IS_HIGHBIT_SET(*c) ?
				   !has_no_case(utf8_to_unicode((const unsigned char *) c)) :
				   strchr(unsure_letters, pg_ascii_tolower(*c)) != NULL;

		if (!gap && strchr("%_\\", *c) != NULL)
			appendStringInfoChar(&loose, '\\');
		if (!gap)
			appendBinaryStringInfo(&loose, c, pg_mblen(c));
		else if (!after_gap)
			appendStringInfoChar(&loose, '%');
		if (cut)
			break;
		after_gap = gap;
	}
	return loose.data;
}

static const char *
write_caseless_like(Writer *writer, const Fragment *subject, const char *text,
					bool is_pattern, const char *unsure_letters)
{
	const char *for_ascii = loosen_pattern(text, is_pattern, "");
	const char *for_any = loosen_pattern(text, is_pattern, unsure_letters);
	const char *pattern = ms_like_literal(for_ascii);
	const char *sql = ms_sql(writer, subject);
	const char *narrowing = "";

	if (strcmp(for_ascii, for_any) != 0)
		pattern = psprintf("IF(LENGTH(%1$s) = CHAR_LENGTH(%1$s), %2$s, %3$s)", sql,
						   pattern, ms_like_literal(for_any));
	if (subject->column != NULL && pg_str_endswith(subject->source->collation, "_ci"))
		narrowing = ms_like_narrowing(writer, subject, for_any);
	return psprintf("%s%s COLLATE utf8mb4_general_ci LIKE %s ESCAPE '!'", narrowing,
					sql, pattern);
}

/* Without a backslash, a document spells each of its strings as it is. */
static const char *
write_json_search(const Fragment *document, const char *value)
{
	StringInfoData sql;

	/* jsonb prints these in its own way. */
	if (value[0] == '{' || value[0] == '[')
		return "TRUE";

	initStringInfo(&sql);
	appendStringInfo(&sql, "INSTR(%1$s, x'5c') OR INSTR(%1$s, ", document->sql);
	ms_append_bytes(&sql, value, (int) strlen(value));
	appendStringInfoChar(&sql, ')');
	if (strspn(value, "-.0123456789") == strlen(value))
		appendStringInfo(&sql, " OR CONVERT(%s USING latin1) REGEXP '[0-9][eE]'",
						 document->sql);
	return sql.data;
}

/* The JSON column that expr takes text from, or NULL. */
static Fragment *
write_json_source(Writer *writer, Expr *expr)
{
	const char *name;
	List *args;
	Fragment *column;
	int steps = 0;

	while (IsA(expr, OpExpr) && (name = ms_builtin_call(expr, &args)) != NULL &&
		   (strncmp(name, "->", 2) == 0 || strncmp(name, "#>", 2) == 0) &&
		   ms_is_scan_constant(lsecond(args)))
	{
		expr = linitial(args);
		steps++;
	}
	if (steps == 0 || !IsA(expr, Var))
		return NULL;

	column = ms_column_identity(writer, (Var *) expr);
	if (column->source == NULL || column->source->remote.kind == REMOTE_JSON ||
		(column->source->remote.kind == REMOTE_TEXT &&
		 strncmp(column->source->charset, "utf8", 4) == 0))
		return column;
	return ms_refuse(writer, "a document is not in UTF-8");
}

static bool
as_match(Expr *expr, Match *match)
{
	static const char *const operators[] = {"=", "~~", "~~*", "~", "~*", NULL};
	const ScalarArrayOpExpr *any = (const ScalarArrayOpExpr *) expr;
	List *args;

	if (IsA(expr, ScalarArrayOpExpr) && any->useOr && any->opno < FirstGenbkiObjectId)
	{
		match->name = get_opname(any->opno);
		args = any->args;
	}
	else if (!IsA(expr, OpExpr) ||
			 (match->name = ms_builtin_call(expr, &args)) == NULL ||
			 list_length(args) != 2)
		return false;

	match->collation = exprInputCollation((Node *) expr);
	match->subject = linitial(args);
	match->operand = lsecond(args);
	return GetDatabaseEncoding() == PG_UTF8 &&
		   exprType((Node *) match->subject) == TEXTOID &&
		   ms_is_scan_constant((Node *) match->operand) &&
		   ms_is_one_of(match->name, operators);
}

/* The strings that the subject may match, without the NULLs. */
static List *
alternatives(const Const *operand)
{
	List *strings = NIL;
	ArrayIterator elements;
	Datum element;
	bool isnull;

	if (operand->constisnull)
		return NIL;
	if (!type_is_array(operand->consttype))
		return list_make1(TextDatumGetCString(operand->constvalue));

	elements = array_create_iterator(DatumGetArrayTypeP(operand->constvalue), 0, NULL);
	while (list_length(strings) <= MAX_ALTERNATIVES &&
		   array_iterate(elements, &element, &isnull))
	{
		if (!isnull)
			strings = lappend(strings, TextDatumGetCString(element));
	}
	return strings;
}

/* NULL if the match is of no kind that can be loosened. */
static const char *
write_match(Writer *writer, const Match *match)
{
	bool is_pattern = match->name[0] == '~';
	const char *unsure_letters = LOWERED_FROM_AFAR;
	Fragment *document = is_pattern ? NULL : write_json_source(writer, match->subject);
	Fragment *subject = document;
	List *strings;
	StringInfoData sql;

	if (document == NULL)
	{
		List *args;
		const char *function = ms_builtin_call(match->subject, &args);
		bool lowers = function != NULL && strcmp(function, "lower") == 0;
		bool raises = function != NULL && strcmp(function, "upper") == 0;

		if (!lowers && !raises && !is_pattern)
			return NULL;
		if (raises)
			unsure_letters = RAISED_FROM_AFAR LOWERED_FROM_AFAR;
		subject = ms_write(writer, lowers || raises ? linitial(args) : match->subject);
		if (subject->class != CLASS_TEXT ||
			strlen(ms_sql(writer, subject)) > MAX_SUBJECT_LENGTH)
			ms_refuse(writer, "only a short expression of text can be matched");
	}
	if (!ms_check_collation(writer, match->collation, false) ||
		!IsA(match->operand, Const))
		return "TRUE";

	strings = alternatives((const Const *) match->operand);
	if (is_pattern && match->name[1] != '~')
	{
		List *regexes = strings;

		strings = NIL;
		foreach_ptr(char, regex, regexes)
		{
			List *patterns = ms_regex_patterns(regex);

			if (patterns == NIL)
				return "TRUE";
			strings = list_concat(strings, patterns);
		}
	}
	if (strings == NIL || list_length(strings) > MAX_ALTERNATIVES)
		return strings == NIL ? "FALSE" : "TRUE";

	initStringInfo(&sql);
	foreach_ptr(char, string, strings)
		appendStringInfo(&sql, sql.len > 0 ? " OR %s" : "%s",
						 document != NULL ?
							 write_json_search(document, string) :
							 write_caseless_like(writer, subject, string, is_pattern,
												 unsure_letters));
	return sql.data;
}

const char *
ms_write_sieve(Writer *writer, Expr *expr)
{
	const char *sql = NULL;
	Match match;

	if (is_andclause(expr) || is_orclause(expr))
	{
		StringInfoData parts;

		initStringInfo(&parts);
		writer->depth++;
		foreach_ptr(Expr, part, ((BoolExpr *) expr)->args)
		{
			if (parts.len > 0)
				appendStringInfoString(&parts, is_orclause(expr) ? " OR " : " AND ");
			appendStringInfoString(&parts, ms_write_sieve(writer, part));
		}
		writer->depth--;
		sql = parts.data;
	}
	else if (as_match(expr, &match))
		sql = write_match(writer, &match);

	return sql != NULL ? psprintf("(%s)", sql) :
						 ms_write_filter(writer, list_make1(expr));
}
