/*
 * pattern.c
 *		Patterns of names, such as order_${0..63} and order_${yyyyMM}.
 *
 * Ranges and lists can be expanded into names.  Ranges, ${n} and dates can be
 * matched against names.
 */
#include "postgres.h"

#include <ctype.h>

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/tuplestore.h"

#include "fdw/compat.h"
#include "fdw/options.h"
#include "routing/pattern.h"

#define MAX_PATTERN_LENGTH 1'000'000
#define MAX_NAMES 100'000
#define MAX_NAME_LENGTH 1000
#define MAX_DIGITS 18

PG_FUNCTION_INFO_V1(ms_expand_pattern);
PG_FUNCTION_INFO_V1(ms_is_open_pattern);

typedef enum PartKind
{
	PART_WORDS, /* plain text is a list of one word */
	PART_RANGE,
	PART_NUMBER,
	PART_YEAR,
	PART_MONTH,
	PART_DAY
} PartKind;

typedef struct Part
{
	PartKind kind;
	List *words;
	int64 first;
	int64 step; /* 1 or -1 */
	int64 count;
	int width; /* digits of a date field, or the least of a range */
} Part;

struct Pattern
{
	List *parts;
};

typedef struct Parser
{
	const char *source;
	const char *next;
} Parser;

static const struct
{
	const char *spelling;
	PartKind kind;
} date_fields[] = {
	{"yyyy", PART_YEAR}, {"yy", PART_YEAR}, {"MM", PART_MONTH}, {"dd", PART_DAY}};

static void
report_pattern(const char *source, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid pattern \"%.200s\"", source), errdetail("%s", detail),
			errhint("Placeholders look like ${0..15}, ${00..15}, ${[a, b]}, ${n} or "
					"${yyyyMM}."));
}

static Part *
make_part(PartKind kind, int width)
{
	Part *part = palloc0(sizeof(Part));

	part->kind = kind;
	part->width = width;
	return part;
}

static Part *
make_words(List *words)
{
	Part *part = make_part(PART_WORDS, 0);

	part->words = words;
	part->count = list_length(words);
	return part;
}

/* Without the spaces and Groovy's quotes around it. */
static char *
bare_word(const char *start, size_t length)
{
	char *word = ms_trim(pnstrdup(start, length));

	length = strlen(word);
	if (length >= 2 && strchr("'\"", word[0]) != NULL && word[length - 1] == word[0])
		return pnstrdup(word + 1, length - 2);
	return word;
}

static Part *
parse_list(const Parser *parser, const char *items, const char *end)
{
	List *words = NIL;

	while (items <= end)
	{
		size_t length = Min(strcspn(items, ","), (size_t) (end - items));
		char *word = bare_word(items, length);

		if (word[0] == '\0')
			report_pattern(parser->source, "A list has an empty item.");
		words = lappend(words, word);
		items += length + 1;
	}
	return make_words(words);
}

/* An end with a leading zero pads every number of its range to its own width. */
static int64
parse_range_end(const Parser *parser, const char *start, size_t length, Part *range)
{
	const char *digits = bare_word(start, length);

	length = strlen(digits);
	if (length == 0 || length > MAX_DIGITS || strspn(digits, "0123456789") != length)
		report_pattern(parser->source, "A range needs a number at each end.");
	if (digits[0] == '0')
		range->width = Max(range->width, (int) length);
	return strtoi64(digits, NULL, 10);
}

static Part *
parse_range(const Parser *parser, const char *body, const char *dots)
{
	Part *range = make_part(PART_RANGE, 1);
	bool exclusive = dots[2] == '<';
	const char *rest = dots + (exclusive ? 3 : 2);
	int64 last;

	range->first = parse_range_end(parser, body, dots - body, range);
	last = parse_range_end(parser, rest, strlen(rest), range);
	range->step = last < range->first ? -1 : 1;
	range->count = (last - range->first) * range->step + (exclusive ? 0 : 1);
	if (range->count == 0)
		report_pattern(parser->source, "A range is empty.");
	return range;
}

static List *
parse_date(const Parser *parser, const char *format, List *parts)
{
	do
	{
		Part *part = NULL;
		int length = 1;

		if (*format == '_' || *format == '-')
			part = make_words(list_make1(pnstrdup(format, 1)));
		for (size_t i = 0; part == NULL && i < lengthof(date_fields); i++)
		{
			length = (int) strlen(date_fields[i].spelling);
			if (pg_strncasecmp(format, date_fields[i].spelling, length) == 0)
				part = make_part(date_fields[i].kind, length);
		}
		if (part == NULL)
			report_pattern(parser->source, "A placeholder is no range, list or date.");
		parts = lappend(parts, part);
		format += length;
	} while (*format != '\0');
	return parts;
}

static List *
parse_placeholder(Parser *parser, List *parts)
{
	const char *start = strchr(parser->next, '{') + 1;
	size_t length = strcspn(start, "}");
	const char *body = ms_trim(pnstrdup(start, length));
	const char *dots = strstr(body, "..");

	if (start[length] == '\0')
		report_pattern(parser->source, "A closing brace is missing.");
	parser->next = start + length + 1;

	if (body[0] == '[' && body[strlen(body) - 1] == ']')
		return lappend(parts, parse_list(parser, body + 1, body + strlen(body) - 1));
	if (dots != NULL)
		return lappend(parts, parse_range(parser, body, dots));
	if (pg_strcasecmp(body, "n") == 0)
		return lappend(parts, make_part(PART_NUMBER, 0));
	return parse_date(parser, body, parts);
}

/* $->{} is how Spring's configuration files spell ${}. */
static bool
starts_placeholder(const char *source)
{
	return strncmp(source, "${", 2) == 0 || strncmp(source, "$->{", 4) == 0;
}

/* The parts up to the next comma. */
static List *
parse_name(Parser *parser)
{
	List *parts = NIL;

	while (isspace((unsigned char) *parser->next))
		parser->next++;
	while (*parser->next != '\0' && *parser->next != ',')
	{
		const char *start = parser->next;
		const char *end;

		if (starts_placeholder(start))
		{
			parts = parse_placeholder(parser, parts);
			continue;
		}
		while (*parser->next != '\0' && *parser->next != ',' &&
			   !starts_placeholder(parser->next))
		{
			if (*parser->next++ == '{')
				report_pattern(parser->source, "A brace has no $ before it.");
		}
		end = parser->next;
		while (*parser->next != '$' && end > start && isspace((unsigned char) end[-1]))
			end--;
		if (end > start)
			parts =
				lappend(parts, make_words(list_make1(pnstrdup(start, end - start))));
	}
	if (parts == NIL)
		report_pattern(parser->source, "A name is empty.");
	return parts;
}

/* A List of Parts for each name between commas. */
static List *
parse_names(const char *source)
{
	Parser parser = {source, source};
	List *names = NIL;

	if (strlen(source) > MAX_PATTERN_LENGTH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a pattern may be at most %d bytes long", MAX_PATTERN_LENGTH));
	do
		names = lappend(names, parse_name(&parser));
	while (*parser.next++ == ',');
	return names;
}

/* How many names the parts stand for, up to just over the limit; 0 for no end. */
static int64
count_names(List *parts)
{
	int64 count = 1;

	foreach_ptr(Part, part, parts)
		count = Min(count * Min(part->count, MAX_NAMES + 1), MAX_NAMES + 1);
	return count;
}

/* The last placeholder changes fastest. */
static void
append_name(StringInfo name, List *parts, int64 count, int64 position)
{
	foreach_ptr(Part, part, parts)
	{
		int64 choice;

		count /= part->count;
		choice = position / count % part->count;
		if (part->kind == PART_WORDS)
			appendStringInfoString(name, list_nth(part->words, (int) choice));
		else
			appendStringInfo(name, "%0*lld", part->width,
							 (long long) part->first + choice * part->step);
		if (name->len > MAX_NAME_LENGTH)
			ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG),
					errmsg("a pattern gives a name of more than %d bytes",
						   MAX_NAME_LENGTH));
	}
}

Datum
ms_expand_pattern(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const char *source = TextDatumGetCString(PG_GETARG_DATUM(0));
	List *names = parse_names(source);
	int64 total = 0;
	StringInfoData name;

	foreach_ptr(List, parts, names)
	{
		if (count_names(parts) == 0)
			report_pattern(source, "${n} and dates stand for no fixed list of names.");
		total += count_names(parts);
	}
	if (total > MAX_NAMES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("pattern \"%.200s\" stands for more than %d names", source,
					   MAX_NAMES));

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	initStringInfo(&name);
	foreach_ptr(List, parts, names)
	{
		for (int64 i = 0, count = count_names(parts); i < count; i++)
		{
			Datum value;
			bool isnull = false;

			CHECK_FOR_INTERRUPTS();
			resetStringInfo(&name);
			append_name(&name, parts, count, i);
			value = CStringGetTextDatum(name.data);
			tuplestore_putvalues(result->setResult, result->setDesc, &value, &isnull);
			pfree(DatumGetPointer(value));
		}
	}
	PG_RETURN_VOID();
}

Datum
ms_is_open_pattern(PG_FUNCTION_ARGS)
{
	foreach_ptr(List, parts, parse_names(TextDatumGetCString(PG_GETARG_DATUM(0))))
	{
		if (count_names(parts) == 0)
			PG_RETURN_BOOL(true);
	}
	PG_RETURN_BOOL(false);
}

Pattern *
ms_pattern_parse(const char *source)
{
	List *names = parse_names(source);
	Pattern *pattern = palloc(sizeof(Pattern));
	bool after_number = false;

	pattern->parts = linitial(names);
	foreach_ptr(Part, part, pattern->parts)
	{
		if (list_length(names) > 1 || list_length(part->words) > 1)
			report_pattern(source, "This pattern may hold no list.");

		/* A number takes all the digits that there are. */
		if (after_number && (part->kind != PART_WORDS ||
							 isdigit(*(const unsigned char *) linitial(part->words))))
			report_pattern(source, "There is no telling where a number ends.");
		after_number = part->kind == PART_RANGE || part->kind == PART_NUMBER;
	}
	return pattern;
}

/* Takes one part off the front of a name; returns the rest, or NULL. */
static const char *
match_part(const Part *part, const char *name, NameFields *fields)
{
	bool is_number = part->kind == PART_RANGE || part->kind == PART_NUMBER;
	int length = (int) strspn(name, "0123456789");
	int128 value;

	/* MySQL may fold the names of tables to lower case. */
	if (part->kind == PART_WORDS)
	{
		length = (int) strlen(linitial(part->words));
		return pg_strncasecmp(name, linitial(part->words), length) == 0 ?
				   name + length :
				   NULL;
	}
	if (!is_number && length < part->width)
		return NULL;
	length = is_number ? length : part->width;
	if (!ms_wide_parse(name, length, &value))
		return NULL;

	if (is_number)
		fields->number = value;
	else if (part->kind == PART_YEAR)
		fields->year = (int) value + (length == 2 ? 2000 : 0);
	else if (part->kind == PART_MONTH)
		fields->month = (int) value;
	else
		fields->day = (int) value;
	if (part->kind == PART_RANGE && ((value - part->first) * part->step < 0 ||
									 (value - part->first) * part->step >= part->count))
		return NULL;
	return name + length;
}

bool
ms_pattern_match(const Pattern *pattern, const char *name, NameFields *fields)
{
	*fields = (NameFields){-1, -1, -1, -1};
	foreach_ptr(Part, part, pattern->parts)
	{
		if ((name = match_part(part, name, fields)) == NULL)
			return false;
	}
	return *name == '\0' && fields->month != 0 && fields->month <= MONTHS_PER_YEAR &&
		   fields->day != 0 && fields->day <= 31;
}

char *
ms_name_stem(const char *name)
{
	size_t length = strlen(name);

	while (length > 0 && strchr("0123456789_", name[length - 1]) != NULL)
		length--;
	return pnstrdup(name, length);
}

bool
ms_date_periods(const Method *method, const NameFields *fields, Span *periods)
{
	int digits = method->date_digits;

	if (fields->year < 0 || digits == 0 || (fields->month >= 0 && digits < 6) ||
		(fields->day >= 0 && (digits < 8 || fields->month < 0)))
		return false;
	*periods = (Span){fields->year, fields->year};
	if (digits >= 6)
	{
		periods->low = periods->low * 100 + Max(fields->month, 1);
		periods->high = periods->high * 100 + (fields->month > 0 ? fields->month : 12);
	}
	if (digits >= 8)
	{
		periods->low = periods->low * 100 + Max(fields->day, 1);
		periods->high = periods->high * 100 + (fields->day > 0 ? fields->day : 31);
	}
	return true;
}

int128
ms_next_period(const Method *method, int128 period)
{
	int digits = method ? method->date_digits : 0;
	int year;
	int month;
	int day;

	if (digits < 6 || period < 0 || period > 99999999)
		return period + 1;
	if (digits == 6)
		return period % 100 < MONTHS_PER_YEAR ? period + 1 : period / 100 * 100 + 101;

	year = (int) (period / 10000);
	month = (int) (period / 100 % 100);
	day = (int) (period % 100);
	if (month < 1 ||
		(month <= MONTHS_PER_YEAR && day < day_tab[isleap(year)][month - 1]))
		return period + 1;
	return month < MONTHS_PER_YEAR ? period / 100 * 100 + 101 :
									 (int128) (year + 1) * 10000 + 101;
}
