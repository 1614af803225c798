/*
 * wide.h
 *		Integers wide enough for every signed and unsigned 64-bit key or hash.
 */
#ifndef MS_WIDE_H
#define MS_WIDE_H

#ifndef HAVE_INT128
#error "mysql_shard_fdw needs a compiler with 128-bit integers"
#endif

/* Stands for every number of more than 37 digits, and for infinity. */
#define WIDE_MAX ((int128) UINT64CONST(10000000000000000000) * 1000000000000000000)

/* Room for a sign, the digits and a terminator. */
#define WIDE_TEXT_SIZE 48

/* Both ends are inclusive; empty if low > high. */
typedef struct Span
{
	int128 low;
	int128 high;
} Span;

#define SPAN_ALL ((Span) {-WIDE_MAX, WIDE_MAX})
#define SPAN_EMPTY ((Span) {WIDE_MAX, -WIDE_MAX})

#define ms_compare(a, b) (((a) > (b)) - ((a) < (b)))

static inline bool
ms_wide_is_finite(int128 value)
{
	return value > -WIDE_MAX && value < WIDE_MAX;
}

static inline bool
ms_spans_overlap(Span a, Span b)
{
	return Max(a.low, b.low) <= Min(a.high, b.high);
}

static inline int128
ms_floor_div(int128 value, int64 divisor)
{
	return value / divisor - (value % divisor < 0);
}

static inline int128
ms_floor_mod(int128 value, int64 divisor)
{
	int128 remainder = value % divisor;

	return remainder < 0 ? remainder + divisor : remainder;
}

/* Takes an optional sign and digits, and nothing else. */
extern bool ms_wide_parse(const char *text, int length, int128 *value);

/* Writes at the end of buffer, and returns where the text starts. */
extern char *ms_wide_format(int128 value, char buffer[WIDE_TEXT_SIZE]);
extern char *ms_wide_text(int128 value);

/* The integers on either side of a numeric; one and the same if it is whole. */
extern Span ms_wide_from_numeric(Datum numeric);
extern Datum ms_wide_to_numeric(int128 value);

#endif
