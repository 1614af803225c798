/*
 * layout.c
 *		The usual ways of giving periods to a set of shards, going by their names.
 */
#include "postgres.h"

#include <ctype.h>

#include "fdw/compat.h"
#include "routing/layout.h"
#include "routing/pattern.h"

#define MAX_WIDTH_DIGITS 17

static const Numbering no_numbering;

static const char *const date_formats[] = {
	"yyyy", "yyyyMM", "yyyy_MM", "yyyyMMdd", "yyyy_MM_dd", "yyMM", "yy_MM", "yyMMdd"};

/* The first digits of the widths that people choose, likeliest first. */
static const int round_numbers[] = {1, 5, 2, 25, 3, 4, 6, 8, 15};

/* A range of periods, and the shard or name that it belongs to. */
typedef struct Slot
{
	Span periods;
	int owner;
} Slot;

/* Compares runs of digits as numbers. */
static int
compare_naturally(const char *a, const char *b)
{
	while (*a != '\0' && *b != '\0')
	{
		size_t a_digits = strspn(a, "0123456789");
		size_t b_digits = strspn(b, "0123456789");

		if (a_digits > 0 && b_digits > 0 && a_digits != b_digits)
			return ms_compare(a_digits, b_digits);
		if (*a != *b)
			break;
		a++;
		b++;
	}
	return ms_compare(*a, *b);
}

static int
compare_shard_names(const void *a, const void *b, void *routing)
{
	const Shard *shards = ((const Routing *) routing)->shards;

	return compare_naturally(shards[*(const int *) a].table_name,
							 shards[*(const int *) b].table_name);
}

static Numbering
make_numbering(const Layout *layout, const int *numbers, int count)
{
	int nshards = layout->routing->nshards;
	Numbering numbering = {palloc(sizeof(Span) * nshards), count, count == nshards};

	for (int i = 0; i < nshards; i++)
		numbering.periods[i] = (Span){numbers[i], numbers[i]};
	return numbering;
}

static void
add_numbering(Layout *layout, const int *numbers, int count)
{
	Numbering *numbering = palloc(sizeof(Numbering));

	*numbering = make_numbering(layout, numbers, count);
	foreach_ptr(Numbering, known, layout->numberings)
	{
		if (memcmp(known->periods, numbering->periods,
				   sizeof(Span) * layout->routing->nshards) == 0)
			return;
	}
	if (count > 1)
		layout->numberings = lappend(layout->numberings, numbering);
}

/* With as many tables in each database, they may be counted in or across them. */
static void
add_grid_numberings(Layout *layout, const int *databases, const int *tables,
					int ntables)
{
	int nshards = layout->routing->nshards;
	int *numbers = palloc(sizeof(int) * nshards);

	add_numbering(layout, tables, ntables);
	for (int i = 0; i < nshards; i++)
		numbers[i] = databases[i] * ntables + tables[i];
	add_numbering(layout, numbers, nshards);
	for (int i = 0; i < nshards; i++)
		numbers[i] = tables[i] * layout->ndatabases + databases[i];
	add_numbering(layout, numbers, nshards);
}

const Layout *
ms_layout_of(const Routing *routing)
{
	int nshards = routing->nshards;
	const Shard *shards = routing->shards;
	Layout *layout = palloc0(sizeof(Layout));
	int *order = palloc(sizeof(int) * nshards);
	int *db_indexes = palloc(sizeof(int) * nshards);
	int *databases = palloc(sizeof(int) * nshards); /* rank of the shard's database */
	int *tables = palloc(sizeof(int) * nshards);	/* rank of the shard within it */
	int *sizes = palloc0(sizeof(int) * nshards);	/* by rank of database */
	int largest = 0;

	layout->routing = routing;
	for (int i = 0; i < nshards; i++)
	{
		order[i] = i;
		db_indexes[i] = shards[i].db->db_index;
		layout->ndatabases += i == 0 || shards[i].db != shards[i - 1].db;
		databases[i] = layout->ndatabases - 1;
	}
	if (layout->ndatabases > 1)
		layout->by_database =
			make_numbering(layout, db_indexes, db_indexes[nshards - 1] + 1);

	layout->name_ranks = palloc(sizeof(int) * nshards);
	qsort_arg(order, nshards, sizeof(int), compare_shard_names,
			  unconstify(Routing *, routing));
	for (int i = 0; i < nshards; i++)
	{
		int shard = order[i];

		layout->nnames += i == 0 || strcmp(shards[shard].table_name,
										   shards[order[i - 1]].table_name) != 0;
		layout->name_ranks[shard] = layout->nnames - 1;
		tables[shard] = sizes[databases[shard]]++;
		largest = Max(largest, tables[shard] + 1);
	}

	add_numbering(layout, layout->name_ranks, layout->nnames);
	if (largest * layout->ndatabases == nshards)
		add_grid_numberings(layout, databases, tables, largest);
	return layout;
}

Numbering
ms_number_by_arcs(const Layout *layout, const Numbering *order, int bits)
{
	Numbering arcs = *order;

	arcs.periods = palloc(sizeof(Span) * layout->routing->nshards);
	for (int i = 0; i < layout->routing->nshards; i++)
	{
		int128 arc = order->periods[i].low;

		arcs.periods[i] = (Span){(arc << bits) / order->count,
								 ((arc + 1) << bits) / order->count - 1};
	}
	return arcs;
}

/* What a placeholder at the end stands for in each name; NULL if not in all. */
static NameFields *
fields_of_names(const Layout *layout, const char *placeholder, const char **pattern)
{
	const Routing *routing = layout->routing;
	const char *name = routing->shards[0].table_name;
	size_t length = strlen(name);
	NameFields *fields = palloc(sizeof(NameFields) * routing->nshards);
	const Pattern *parsed;

	if (strpbrk(name, "{,") != NULL)
		return NULL;

	/* Take off as many runs of digits as the placeholder has. */
	for (const char *rest = placeholder; rest != NULL; rest = strchr(rest + 1, '_'))
	{
		if (rest != placeholder && length > 0)
			length--;
		while (length > 0 && isdigit((unsigned char) name[length - 1]))
			length--;
	}
	*pattern = psprintf("%.*s${%s}", (int) length, name, placeholder);
	parsed = ms_pattern_parse(*pattern);
	for (int i = 0; i < routing->nshards; i++)
	{
		if (!ms_pattern_match(parsed, routing->shards[i].table_name, &fields[i]))
		{
			pfree(fields);
			return NULL;
		}
	}
	return fields;
}

static Numbering
numbering_by_names(const Layout *layout)
{
	int nshards = layout->routing->nshards;

	return (Numbering){palloc(sizeof(Span) * nshards), 0, layout->nnames == nshards};
}

Numbering
ms_number_by_date(const Layout *layout, const Method *method, const char **pattern)
{
	for (size_t i = 0; i < lengthof(date_formats); i++)
	{
		const NameFields *fields = fields_of_names(layout, date_formats[i], pattern);
		Numbering numbering;

		/* A coarser algorithm gets its own turn. */
		if (fields == NULL || fields[0].year < 1970 || fields[0].year > 2099 ||
			method->date_digits != (fields[0].day > 0	? 8 :
									fields[0].month > 0 ? 6 :
														  4))
			continue;
		numbering = numbering_by_names(layout);
		for (int shard = 0; shard < layout->routing->nshards; shard++)
			(void) ms_date_periods(method, &fields[shard], &numbering.periods[shard]);
		return numbering;
	}
	return no_numbering;
}

static bool
fits_width(const Layout *layout, const NameFields *fields, const Span *seen,
		   int64 width, int64 *origin, Span *periods)
{
	/* Tables, and keys too, are counted from 0 or from 1. */
	const int64 origins[] = {0, 1, -width, 1 - width};
	int nshards = layout->routing->nshards;

	for (size_t i = 0; i < lengthof(origins); i++)
	{
		int shard = 0;

		*origin = origins[i];
		for (; shard < nshards && fields[shard].number <= PG_INT64_MAX; shard++)
		{
			int128 low = *origin + fields[shard].number * width;

			periods[shard] = (Span){low, low + width - 1};
			if (seen[shard].low < low || seen[shard].high > periods[shard].high)
				break;
		}
		if (shard == nshards)
			return true;
	}
	return false;
}

/* The rows of a single table would fit many widths. */
static bool
seen_under_two_names(const Layout *layout, const Span *seen)
{
	int rank = -1;

	for (int i = 0; i < layout->routing->nshards; i++)
	{
		if (seen[i].low > seen[i].high)
			continue;
		if (rank >= 0 && layout->name_ranks[i] != rank)
			return true;
		rank = layout->name_ranks[i];
	}
	return false;
}

Numbering
ms_number_by_width(const Layout *layout, const Span *seen, int64 *width, int64 *origin)
{
	const char *pattern;
	const NameFields *fields = fields_of_names(layout, "n", &pattern);
	Numbering numbering = numbering_by_names(layout);

	if (fields == NULL || !seen_under_two_names(layout, seen))
		return no_numbering;
	for (size_t i = 0; i < lengthof(round_numbers); i++)
	{
		*width = round_numbers[i];
		for (int digits = 1; digits <= MAX_WIDTH_DIGITS; digits++, *width *= 10)
		{
			if (fits_width(layout, fields, seen, *width, origin, numbering.periods))
				return numbering;
		}
	}
	for (int bits = 4; bits < 63; bits++)
	{
		*width = (int64) 1 << bits;
		if (fits_width(layout, fields, seen, *width, origin, numbering.periods))
			return numbering;
	}
	return no_numbering;
}

static int
compare_slots(const void *a, const void *b)
{
	return ms_compare(((const Slot *) a)->periods.low, ((const Slot *) b)->periods.low);
}

/* The roundest start for a range that has first, and follows one that has last. */
static int128
round_boundary(const Method *method, int128 last, int128 first)
{
	int128 boundary = first;

	if (method->date_digits > 0)
		return first / 100 > last / 100 ? first / 100 * 100 + 1 : first;
	for (int64 unit = 10;
		 unit < PG_INT64_MAX / 10 && ms_floor_div(first, unit) * unit > last;
		 unit *= 10)
		boundary = ms_floor_div(first, unit) * unit;
	return boundary;
}

Numbering
ms_number_by_ranges(const Layout *layout, const Method *method, const Span *seen,
					bool by_name)
{
	int nshards = layout->routing->nshards;
	int count = by_name ? layout->nnames : nshards;
	Slot *slots = palloc(sizeof(Slot) * count);
	Span *ranges = palloc(sizeof(Span) * count);
	Numbering numbering = {palloc(sizeof(Span) * nshards), count, count == nshards};

	for (int i = 0; i < count; i++)
		slots[i] = (Slot){SPAN_EMPTY, i};
	for (int i = 0; i < nshards; i++)
	{
		Span *periods = &slots[by_name ? layout->name_ranks[i] : i].periods;

		*periods =
			(Span){Min(periods->low, seen[i].low), Max(periods->high, seen[i].high)};
	}

	/* An empty table, which sorts last, could hold anything. */
	qsort(slots, count, sizeof(Slot), compare_slots);
	if (count < 2 || slots[count - 1].periods.low > slots[count - 1].periods.high)
		return no_numbering;
	ranges[slots[0].owner] = SPAN_ALL;
	for (int i = 1; i < count; i++)
	{
		int128 start;

		if (slots[i - 1].periods.high >= slots[i].periods.low)
			return no_numbering;
		start = round_boundary(method, slots[i - 1].periods.high, slots[i].periods.low);
		ranges[slots[i - 1].owner].high = start - 1;
		ranges[slots[i].owner] = (Span){start, WIDE_MAX};
	}
	for (int i = 0; i < nshards; i++)
		numbering.periods[i] = ranges[by_name ? layout->name_ranks[i] : i];
	return numbering;
}
