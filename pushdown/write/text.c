/*
 * text.c
 *		Collations, LIKE, and rewrites of string functions.
 *
 * Every text fragment other than a literal is utf8mb4 under the collation that
 * compares code points and pads nothing, whatever its column's collation is.
 * A test on the bare column is added only to let an index narrow the search,
 * and must therefore pass at least the rows that the exact test passes.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "fdw/remote/quote.h"
#include "pushdown/write/charset.h"
#include "pushdown/write/writer.h"

/* These stand for the Unicode collations that are tailored to no language. */
#define UTF8MB3_UNICODE_CI 192
#define UTF8MB4_UNICODE_CI 224

#define INNER_CHARACTERS "12345678bcdefghijklmnopqrstuvwxyBCDEFGHIJKLMNOPQRSTUVWXY"

static const char *const exact_collation[] = {[FLAVOR_MARIADB] = "utf8mb4_nopad_bin",
											  [FLAVOR_MYSQL] = "utf8mb4_0900_bin"};

static const char *const bytewise_locales[] = {"C", "POSIX", "C.UTF-8", "C.utf8", NULL};

/* Character sets with one code for each character, and ASCII among them. */
static const char *const plain_charsets[] = {
	"utf8mb4", "utf8mb3", "utf8", "ascii", "latin1", "latin2", "cp1250",
	"cp1251",  "gbk",	  "ucs2", "utf16", "utf32",	 NULL};

/*
 * An index range for LIKE 'prefix%' can miss rows in which certain characters
 * follow the prefix.  These collations miss none, or only those like the one
 * given, which is then searched for as well.
 */
static const struct
{
	const char *collation;
	const char *missed; /* in UTF-8, as hex */
} prefix_ranges[] = {
	{"utf8mb4_general_ci", NULL},		{"utf8mb3_general_ci", NULL},
	{"utf8_general_ci", NULL},			{"utf8mb4_unicode_520_ci", NULL},
	{"utf8mb4_0900_bin", NULL},			{"latin1_swedish_ci", NULL},
	{"utf8mb4_0900_ai_ci", "efbfbd"},	{"utf8mb4_0900_as_cs", "efbfbd"},
	{"utf8mb4_unicode_ci", "f09f9880"},
};

const char *
ms_exact_collation(RemoteFlavor flavor)
{
	return exact_collation[flavor];
}

const char *
ms_collate_exactly(Writer *writer, const char *sql)
{
	return psprintf("(%s COLLATE %s)", sql, exact_collation[writer->flavor]);
}

/* An ENUM sorts by position, whatever its collation. */
bool
ms_collates_exactly(const ColumnType *type)
{
	return type->remote.kind == REMOTE_TEXT && !type->remote.fixed_width &&
		   strcmp(type->collation, exact_collation[type->flavor]) == 0;
}

static bool
orders_by_bytes(Oid collation)
{
	bool is_default = collation == DEFAULT_COLLATION_OID;
	int cache = is_default ? DATABASEOID : COLLOID;
	HeapTuple tuple =
		SearchSysCache1(cache, ObjectIdGetDatum(is_default ? MyDatabaseId : collation));
	bool isnull;
	char provider;
	bool bytewise;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	provider = DatumGetChar(SysCacheGetAttr(
		cache, tuple,
		is_default ? Anum_pg_database_datlocprovider : Anum_pg_collation_collprovider,
		&isnull));
	if (provider == COLLPROVIDER_LIBC)
		bytewise = ms_is_one_of(TextDatumGetCString(SysCacheGetAttr(
									cache, tuple,
									is_default ? Anum_pg_database_datcollate :
												 Anum_pg_collation_collcollate,
									&isnull)),
								bytewise_locales);
	else
		bytewise = provider == COLLPROVIDER_BUILTIN;
	ReleaseSysCache(tuple);
	return bytewise;
}

/* Does PostgreSQL tell strings apart, and if need be order them, by code point? */
bool
ms_check_collation(Writer *writer, Oid collation, bool ordered)
{
	int encoding = GetDatabaseEncoding();

	if (!OidIsValid(collation))
		ms_refuse(writer, "the collation is indeterminate");
	else if (ordered && (!orders_by_bytes(collation) ||
						 (encoding != PG_UTF8 && encoding != PG_LATIN1 &&
						  encoding != PG_SQL_ASCII)))
		ms_refuse(writer, "MySQL cannot order text as collation \"%s\" does",
				  get_collation_name(collation));
	else if (collation != DEFAULT_COLLATION_OID &&
			 !get_collation_isdeterministic(collation))
		ms_refuse(writer, "collation \"%s\" is nondeterministic",
				  get_collation_name(collation));
	return writer->refusal == NULL;
}

/* The UTF-8 bytes, which sort as the code points do. */
const char *
ms_text_bytes(Writer *writer, const Fragment *fragment)
{
	if (fragment->column == NULL)
		return psprintf("CAST(%s AS BINARY)", ms_sql(writer, fragment));
	if (ms_collates_exactly(fragment->source))
		return fragment->column;
	return psprintf(strncmp(fragment->source->charset, "utf8", 4) == 0 ?
						"CAST(%s AS BINARY)" :
						"CAST(CONVERT(%s USING utf8mb4) AS BINARY)",
					fragment->column);
}

/* A literal that can be compared with the bare column; see ms_append_text(). */
static char *
in_column_charset(const ColumnType *source, const char *literal)
{
	if (literal[0] == '\'' || strcmp(source->charset, "utf8mb4") == 0)
		return unconstify(char *, literal);
	return psprintf("CONVERT(%s USING %s) COLLATE %s", literal, source->charset,
					source->collation);
}

/* Is in_column_charset() sure to give no warning? */
static bool
fits_charset(const ColumnType *source, const char *literal)
{
	const char *hex = literal + strlen("_utf8mb4 x'");
	char *utf8;
	int length;

	if (literal[0] == '\'')
		return true;
	utf8 = palloc0(strlen(hex));
	length = (int) hex_decode(hex, strlen(hex) - 1, utf8);
	return ms_charset_holds(source->charset, utf8, length);
}

/* Literals that the bare column equals at least where it is among these. */
List *
ms_text_spellings(const Writer *writer, const Fragment *operand, List *literals)
{
	const ColumnType *source = operand->source;
	List *spellings = NIL;

	if (ms_collates_exactly(source) || !ms_is_one_of(source->charset, plain_charsets))
		return NIL;
	foreach_ptr(char, literal, literals)
	{
		/* An index on an ENUM finds only its labels, and '' need not be one. */
		if (source->remote.kind != REMOTE_TEXT && strcmp(literal, "''") == 0)
			return NIL;
		if (writer->strict && !fits_charset(source, literal))
			return NIL;
		spellings = lappend(spellings, in_column_charset(source, literal));
	}
	return spellings;
}

/* Are two bare columns equal at least where their text is? */
bool
ms_text_columns_match(const Fragment *left, const Fragment *right)
{
	return left->column != NULL && right->column != NULL &&
		   left->source->remote.kind == REMOTE_TEXT &&
		   right->source->remote.kind == REMOTE_TEXT &&
		   !ms_collates_exactly(left->source) && !left->source->collation_unsure &&
		   strcmp(left->source->collation, right->source->collation) == 0 &&
		   ms_is_one_of(left->source->charset, plain_charsets);
}

static bool
counts_characters(Writer *writer)
{
	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		ms_refuse(writer, "a SQL_ASCII database counts bytes, not characters");
	return writer->refusal == NULL;
}

static const char *
text_literal(const char *text)
{
	StringInfoData sql;

	initStringInfo(&sql);
	ms_append_text(&sql, text, (int) strlen(text));
	return sql.data;
}

/*
 * Rewrites a LIKE pattern to use ! as its escape.  Also gives the text before
 * the first wildcard, and how much of the new pattern spells that.
 */
static char *
translate_pattern(const char *pattern, StringInfo prefix, int *prefix_length)
{
	StringInfoData result;

	initStringInfo(&result);
	*prefix_length = -1;
	for (const char *c = pattern; *c != '\0'; c++)
	{
		bool escaped = *c == '\\';

		if (escaped && *++c == '\0')
			return NULL;
		if (!escaped && (*c == '%' || *c == '_') && *prefix_length < 0)
			*prefix_length = result.len;
		if (*prefix_length < 0)
			appendStringInfoChar(prefix, *c);
		if (*c == '!' || (escaped && (*c == '%' || *c == '_')))
			appendStringInfoChar(&result, '!');
		appendStringInfoChar(&result, *c);
	}
	if (*prefix_length < 0)
		*prefix_length = result.len;
	return result.data;
}

/*
 * The neighbours of an ASCII prefix enclose its matches, if the collation sorts
 * the neighbours of its last character, one of these, on either side of that.
 */
static const char *
enclose_prefix(const Fragment *operand, const char *prefix,
			   const char *inner_characters)
{
	char *below = pstrdup(prefix);
	char *above = pstrdup(prefix);
	int last = 0;

	while (prefix[last] >= ' ' && prefix[last] <= '~')
		last++;
	while (--last >= 0 && strchr(inner_characters, prefix[last]) == NULL)
		;
	if (last < 0)
		return NULL;
	below[last]--;
	above[last]++;
	below[last + 1] = above[last + 1] = '\0';
	return psprintf("%1$s >= %2$s AND %1$s < %3$s", operand->column,
					in_column_charset(operand->source, text_literal(below)),
					in_column_charset(operand->source, text_literal(above)));
}

/* A test on the bare column that passes every value with this prefix, or NULL. */
static const char *
prefix_test(const Fragment *operand, const char *prefix, const char *prefix_pattern)
{
	const ColumnType *source = operand->source;

	if (operand->column == NULL || source->remote.kind != REMOTE_TEXT ||
		prefix[0] == '\0')
		return NULL;

	if (source->collation_unsure)
		return source->remote.collation == UTF8MB4_UNICODE_CI ||
					   source->remote.collation == UTF8MB3_UNICODE_CI ?
				   enclose_prefix(operand, prefix, INNER_CHARACTERS) :
				   NULL;

	for (int i = 0; i < lengthof(prefix_ranges); i++)
	{
		const char *test;

		if (strcmp(prefix_ranges[i].collation, source->collation) != 0)
			continue;
		test = psprintf(
			"%s LIKE %s ESCAPE '!'", operand->column,
			in_column_charset(source, text_literal(psprintf("%s%%", prefix_pattern))));
		if (prefix_ranges[i].missed == NULL)
			return test;
		return psprintf("(%s OR %s LIKE CONCAT(%s, _utf8mb4 x'%s', '%%') ESCAPE '!')",
						test, operand->column, text_literal(prefix_pattern),
						prefix_ranges[i].missed);
	}

	if (pg_str_endswith(source->collation, "_bin") &&
		ms_is_one_of(source->charset, plain_charsets))
		return enclose_prefix(operand, prefix, INNER_CHARACTERS "09azAZ-_./:@");
	return NULL;
}

/* The pattern for LIKE ... ESCAPE '!', or NULL if it ends with its own escape. */
const char *
ms_like_literal(const char *pattern)
{
	StringInfoData prefix;
	int prefix_length;

	initStringInfo(&prefix);
	pattern = translate_pattern(pattern, &prefix, &prefix_length);
	return pattern != NULL ? text_literal(pattern) : NULL;
}

/* "test AND ", to let an index serve a valid pattern; or empty. */
const char *
ms_like_narrowing(Writer *writer, const Fragment *operand, const char *pattern)
{
	const char *test = NULL;
	StringInfoData prefix;
	int prefix_length;

	initStringInfo(&prefix);
	pattern = translate_pattern(pattern, &prefix, &prefix_length);
	if (!writer->strict || operand->column == NULL ||
		fits_charset(operand->source, text_literal(prefix.data)))
		test = prefix_test(operand, prefix.data, pnstrdup(pattern, prefix_length));
	ms_note_bound(writer, operand, CMP_EQ, NULL);
	return test != NULL ? psprintf("%s AND ", test) : "";
}

/* The rewrite's text is "NOT " or empty. */
static Fragment *
write_like(Writer *writer, const Call *call)
{
	const Fragment *operand = call->arg[0];
	const char *subject = ms_sql(writer, operand);
	const char *narrowing = "";
	const char *pattern = "?";

	if (!counts_characters(writer) ||
		!ms_check_collation(writer, call->collation, false) ||
		(!call->arg[1]->deferred && ms_fixed_argument(writer, call, 1) == NULL))
		return call->arg[0];

	if (!call->arg[1]->deferred)
	{
		const char *given = TextDatumGetCString(call->arg[1]->constant->constvalue);

		pattern = ms_like_literal(given);
		if (pattern == NULL && writer->planning)
			return ms_refuse(writer, "a LIKE pattern ends with its escape character");
		if (pattern == NULL)
			ereport(ERROR, (errcode(ERRCODE_INVALID_ESCAPE_SEQUENCE),
							errmsg("LIKE pattern must not end with escape character")));
		if (operand->class == CLASS_TEXT)
			narrowing = ms_like_narrowing(writer, operand, given);
	}

	/* Only the narrowing may use an index: MySQL's own range can miss rows. */
	if (operand->column != NULL && strcmp(subject, operand->column) == 0)
		subject = psprintf("CONCAT(%s)", subject);

	/* LIKE sees the padding of char(n). */
	if (operand->class == CLASS_PADDED)
	{
		int32 typmod = exprTypmod(linitial(call->args));

		if (typmod < VARHDRSZ)
			return ms_refuse(writer, "the padding of a char value is unknown");
		subject = psprintf("RPAD(%s, %d, ' ')", subject, typmod - VARHDRSZ);
	}

	return ms_fragment(CLASS_BOOL,
					   psprintf("(%s(%s%s LIKE %s ESCAPE '!'))", call->rewrite->text,
								narrowing, subject, pattern));
}

/* A function whose result, if text, is no longer than its arguments together. */
static Fragment *
write_string_function(Writer *writer, const Call *call)
{
	Fragment *result = ms_fragment(ms_value_class(call->type),
								   ms_expand(writer, call->rewrite->text, call));

	counts_characters(writer);
	ms_check_collation(writer, call->collation, false);
	for (int i = 0; i < list_length(call->args); i++)
	{
		if (IS_TEXT_CLASS(call->arg[i]->class))
			result->size += call->arg[i]->size;
	}
	if (result->class == CLASS_TEXT)
		result->sql = ms_collate_exactly(writer, result->sql);
	return result;
}

/* Only positions and lengths that count forwards mean the same in MySQL. */
static Fragment *
write_slice(Writer *writer, const Call *call)
{
	for (int i = 1; i < list_length(call->args); i++)
	{
		const Const *argument = ms_fixed_argument(writer, call, i);

		if (argument != NULL && DatumGetInt32(argument->constvalue) < 1)
			return ms_refuse(writer, "argument %d of %s is not positive", i + 1,
							 call->rewrite->name);
	}
	return write_string_function(writer, call);
}

/* An explicit cast to varchar(n) cuts; any other would raise an error. */
static Fragment *
write_varchar_typmod(Writer *writer, const Call *call)
{
	const Const *wanted = ms_fixed_argument(writer, call, 1);
	int32 typmod = exprTypmod(linitial(call->args));
	const Const *is_explicit = ms_fixed_argument(writer, call, 2);
	Fragment *value = call->arg[0];
	int length = wanted != NULL ? DatumGetInt32(wanted->constvalue) - VARHDRSZ : 0;

	if ((typmod >= VARHDRSZ && typmod - VARHDRSZ <= length) ||
		(value->column != NULL &&
		 value->size <=
			 length * (strcmp(value->source->charset, "utf8mb4") == 0 ? 4.0 : 1.0)))
		return value;
	if (is_explicit == NULL || !DatumGetBool(is_explicit->constvalue) ||
		!counts_characters(writer))
		return ms_refuse(writer, "a cast to varchar might fail");
	return ms_derive(
		value, CLASS_TEXT,
		ms_collate_exactly(writer, psprintf("LEFT(%s, %d)", value->sql, length)));
}

const Rewrite ms_text_rewrites[] = {
	{"~~", "tt", write_like, ""},
	{"~~", "ct", write_like, ""},
	{"!~~", "tt", write_like, "NOT "},
	{"!~~", "ct", write_like, "NOT "},
	{"||", "tt", write_string_function, "CONCAT($1, $2)"},
	{"length", "t", write_string_function, "CHAR_LENGTH($1)"},
	{"length", "c", write_string_function, "CHAR_LENGTH($1)"},
	{"char_length", "t", write_string_function, "CHAR_LENGTH($1)"},
	{"character_length", "t", write_string_function, "CHAR_LENGTH($1)"},
	{"btrim", "t", write_string_function, "TRIM($1)"},
	{"ltrim", "t", write_string_function, "LTRIM($1)"},
	{"rtrim", "t", write_string_function, "RTRIM($1)"},
	{"starts_with", "tt", write_string_function,
	 "(CAST(LEFT($1, CHAR_LENGTH($2)) AS BINARY) = CAST($2 AS BINARY))"},
	{"strpos", "tt", write_string_function, "LOCATE($2, $1)"},
	{"position", "tt", write_string_function, "LOCATE($2, $1)"},
	{"left", "ti", write_slice, "LEFT($1, $2)"},
	{"right", "ti", write_slice, "RIGHT($1, $2)"},
	{"substr", "ti", write_slice, "SUBSTRING($1, $2)"},
	{"substr", "tii", write_slice, "SUBSTRING($1, $2, $3)"},
	{"substring", "ti", write_slice, "SUBSTRING($1, $2)"},
	{"substring", "tii", write_slice, "SUBSTRING($1, $2, $3)"},
	{"text", "c", ms_write_relabel},
	{"varchar", "tib", write_varchar_typmod},
	{NULL}};
