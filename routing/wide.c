/*
 * wide.c
 *		Converts wide integers to and from text and numeric.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "routing/wide.h"

bool
ms_wide_parse(const char *text, int length, int128 *value)
{
	bool negative = length > 0 && text[0] == '-';
	int first = length > 0 && (negative || text[0] == '+') ? 1 : 0;
	int128 magnitude = 0;

	for (int i = first; i < length; i++)
	{
		if (text[i] < '0' || text[i] > '9')
			return false;
		magnitude = magnitude * 10 + (text[i] - '0');
		magnitude = Min(magnitude, WIDE_MAX);
	}
	*value = negative ? -magnitude : magnitude;
	return first < length;
}

char *
ms_wide_format(int128 value, char buffer[WIDE_TEXT_SIZE])
{
	char *start = buffer + WIDE_TEXT_SIZE - 1;
	int128 rest = value < 0 ? -value : value;
	uint64 narrow;

	*start = '\0';
	for (; rest > PG_UINT64_MAX; rest /= 10)
		*--start = (char) ('0' + rest % 10);

	/* Division is many times faster in 64 bits. */
	narrow = (uint64) rest;
	do
		*--start = (char) ('0' + narrow % 10);
	while ((narrow /= 10) != 0);
	if (value < 0)
		*--start = '-';
	return start;
}

char *
ms_wide_text(int128 value)
{
	char buffer[WIDE_TEXT_SIZE];

	if (!ms_wide_is_finite(value))
		return pstrdup(value < 0 ? "-Infinity" : "Infinity");
	return pstrdup(ms_wide_format(value, buffer));
}

Span
ms_wide_from_numeric(Datum numeric)
{
	char *text = DatumGetCString(DirectFunctionCall1(numeric_out, numeric));
	const char *fraction = text + strcspn(text, ".");
	bool negative = text[0] == '-';
	int128 whole;
	Span span;

	/* NaN sorts above everything, like Infinity. */
	if (!ms_wide_parse(text, (int) (fraction - text), &whole))
		whole = negative ? -WIDE_MAX : WIDE_MAX;
	span = (Span){whole, whole};
	if (fraction[strspn(fraction, ".0")] != '\0')
		span = negative ? (Span){whole - 1, whole} : (Span){whole, whole + 1};
	pfree(text);
	return span;
}

Datum
ms_wide_to_numeric(int128 value)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(ms_wide_text(value)),
							   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}
