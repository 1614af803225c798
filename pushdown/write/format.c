/*
 * format.c
 *		Understands the formats of to_char() for dates and times.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/datetime.h"

#include "fdw/remote/quote.h"
#include "pushdown/write/writer.h"

typedef struct Pattern
{
	const char *name;
	int unit;	/* the longest within which it cannot change */
	int digits; /* if it prints extract(unit), padded to this many; else 0 */
} Pattern;

/* Longer names stand before those that they start with. */
static const Pattern patterns[] = {
	{"IYYY", DTK_WEEK},	   {"IW", DTK_WEEK, 2},	  {"IDDD", DTK_DAY},
	{"ID", DTK_DAY},	   {"YYYY", DTK_YEAR, 4}, {"YY", DTK_YEAR},
	{"Q", DTK_QUARTER, 1}, {"MONTH", DTK_MONTH},  {"MON", DTK_MONTH},
	{"MM", DTK_MONTH, 2},  {"DAY", DTK_DAY},	  {"DY", DTK_DAY},
	{"DDD", DTK_DAY},	   {"DD", DTK_DAY, 2},	  {"D", DTK_DAY},
	{"WW", DTK_DAY},	   {"W", DTK_DAY},		  {"HH24", DTK_HOUR, 2},
	{"HH12", DTK_HOUR},	   {"HH", DTK_HOUR},	  {"AM", DTK_HOUR},
	{"PM", DTK_HOUR},	   {"MI", DTK_MINUTE, 2}, {"SS", DTK_SECOND},
};

/* Each is made of the one before, except that weeks straddle months. */
static const int units_by_length[] = {DTK_SECOND, DTK_MINUTE, DTK_HOUR,	   DTK_DAY,
									  DTK_WEEK,	  DTK_MONTH,  DTK_QUARTER, DTK_YEAR};

int
ms_common_unit(int a, int b)
{
	int i = 0;

	while (units_by_length[i] != a && units_by_length[i] != b)
		i++;
	return units_by_length[i] == DTK_WEEK && a != b ? DTK_DAY : units_by_length[i];
}

/* Steps over the pattern at the start of *format; NULL if there is none that we know.
 */
static const Pattern *
take_pattern(const char **format)
{
	for (int i = 0; i < lengthof(patterns); i++)
	{
		if (pg_strncasecmp(*format, patterns[i].name, strlen(patterns[i].name)) == 0)
		{
			*format += strlen(patterns[i].name);
			return &patterns[i];
		}
	}
	return NULL;
}

int
ms_format_unit(const char *format)
{
	int unit = -1;

	while (*format != '\0')
	{
		const Pattern *pattern;

		if (*format == '"' && strchr(format + 1, '"') != NULL &&
			strchr(format, '\\') == NULL)
			format = strchr(format + 1, '"') + 1;
		else if (pg_strncasecmp(format, "FM", 2) == 0 ||
				 pg_strncasecmp(format, "TM", 2) == 0)
			format += 2;
		else if (!isalpha((unsigned char) *format))
			format++;
		else if ((pattern = take_pattern(&format)) != NULL)
			unit = unit < 0 ? pattern->unit : ms_common_unit(unit, pattern->unit);
		else
			return -1;
	}
	return unit;
}

/* Formats made of numbers, in capitals, and punctuation. */
Fragment *
ms_write_to_char(Writer *writer, const Call *call)
{
	const Const *constant = ms_fixed_argument(writer, call, 1);
	const char *format =
		constant != NULL ? TextDatumGetCString(constant->constvalue) : "";
	Fragment *local = ms_wall_clock(writer, call->arg[0], session_timezone);
	Fragment *result;
	StringInfoData sql;

	if (ms_format_unit(format) < 0 ||
		strspn(format, "YMDQHIW24-/:. ") != strlen(format))
		return ms_refuse(writer, "this to_char has no exact equivalent");
	result = ms_derive(local, CLASS_TEXT, NULL);
	result->size = 2.0 * (double) strlen(format);

	initStringInfo(&sql);
	while (*format != '\0')
	{
		const Pattern *pattern = take_pattern(&format);
		const char *field = pattern != NULL && pattern->digits > 0 ?
								ms_whole_field(local, pattern->unit) :
								NULL;

		appendStringInfoString(&sql, sql.len == 0 ? "CONCAT(" : ", ");
		if (pattern == NULL)
			ms_append_text(&sql, format++, 1);
		else if (field == NULL)
			return ms_refuse(writer, "this to_char has no exact equivalent");
		else if (pattern->unit == DTK_YEAR && local->ticks && !local->recent)
			appendStringInfo(
				&sql, "LPAD(ABS(%1$s), GREATEST(LENGTH(ABS(%1$s)), 4), '0')", field);
		else
			appendStringInfo(&sql, "LPAD(%s, %d, '0')", field, pattern->digits);
	}
	result->sql =
		ms_collate_exactly(writer, psprintf("CONVERT(%s) USING utf8mb4)", sql.data));
	return result;
}
