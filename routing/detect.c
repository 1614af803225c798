/*
 * detect.c
 *		Proposes the routing that explains where sampled rows are.
 *
 * Every column is tried with every algorithm that takes it, against the usual
 * ways of numbering tables.  Most guesses fail on their first few rows.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fdw/compat.h"
#include "routing/detect.h"
#include "routing/key.h"
#include "routing/layout.h"
#include "routing/pattern.h"
#include "routing/scheme.h"

#define MAX_CANDIDATE_KEYS 64
#define MAX_PROPOSALS 5

/* How unlikely a coincidence must be; many more hashes are tried than remainders. */
#define CHANCE_OF_HASH 1e-6
#define CHANCE_OF_REMAINDER 1e-2

/* What makes one explanation worse than another. */
#define DOUBT_SECOND_KEY 1
#define DOUBT_NULLS 2
#define DOUBT_FITTED_RANGES 4

/* A column with an algorithm. */
typedef struct Guess
{
	int column; /* position in the sample */
	const char *column_name;
	const Method *method;
	const char *java_type;
	RoutingKey key;
} Guess;

/* How a guess explains the databases, or the tables. */
typedef struct Finding
{
	Proposal proposal;
	bool whole; /* it alone tells all shards apart */
} Finding;

typedef struct Detector
{
	const Sample *sample;
	const Layout *layout;
	List *of_databases; /* Findings */
	List *of_tables;
} Detector;

List *
ms_candidate_keys(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	List *attnums = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
		int32 typmod = column->atttypmod;
		Oid type = !ms_is_stored(column) ?
					   InvalidOid :
					   getBaseTypeAndTypmod(column->atttypid, &typmod);

		if (ms_key_class(type) == KEY_UNSUPPORTED || ms_has_scale(type, typmod))
			continue;
		attnums = lappend_int(attnums, column->attnum);
	}
	table_close(table, NoLock);
	return list_truncate(attnums, MAX_CANDIDATE_KEYS);
}

static List *
add_option(List *options, const char *prefix, const char *name, const char *value)
{
	return lappend(options, makeDefElem(psprintf("%s%s", prefix, name),
										(Node *) makeString(pstrdup(value)), -1));
}

static List *
key_options(const Guess *guess, const char *prefix, const char *algorithm, int count)
{
	List *options = add_option(NIL, prefix, "key", guess->column_name);

	options = add_option(options, prefix, "algorithm", algorithm);
	if (guess->java_type != NULL)
		options = add_option(options, prefix, "java_type", guess->java_type);
	return count > 0 ? add_option(options, prefix, "count", psprintf("%d", count)) :
					   options;
}

/* The periods that a row has under a guess; false if the algorithm has none. */
static bool
periods_of_row(const Guess *guess, const SampledRow *row, int count, Span *periods)
{
	KeyValue value;

	CHECK_FOR_INTERRUPTS();
	if (!ms_key_value(&guess->key, row->values[guess->column], &value) ||
		!ms_algorithm_apply(&guess->key, &value, periods))
		return false;
	if (count > 0)
		periods->low = periods->high =
			ms_algorithm_reduce(guess->key.algorithm, periods->low, count);
	return true;
}

static bool
explains(const Detector *detector, const Guess *guess, int count, const Span *periods)
{
	foreach_ptr(SampledRow, row, detector->sample->rows)
	{
		Span own;

		if (!row->isnull[guess->column] &&
			(!periods_of_row(guess, row, count, &own) ||
			 !ms_spans_overlap(own, periods[row->shard])))
			return false;
	}
	return true;
}

static int
compare_wide(const void *a, const void *b)
{
	return ms_compare(*(const int128 *) a, *(const int128 *) b);
}

/* How much of the sample speaks for a guess that explains it. */
typedef struct Support
{
	int rows;
	int values;
	int shards;
} Support;

static Support
count_support(const Detector *detector, const Guess *guess)
{
	int128 *results = palloc(sizeof(int128) * list_length(detector->sample->rows));
	Bitmapset *shards = NULL;
	Support support = {};
	Span own;

	foreach_ptr(SampledRow, row, detector->sample->rows)
	{
		if (row->isnull[guess->column] || !periods_of_row(guess, row, 0, &own))
			continue;
		results[support.rows++] = own.low;
		shards = bms_add_member(shards, row->shard);
	}
	qsort(results, support.rows, sizeof(int128), compare_wide);
	for (int i = 0; i < support.rows; i++)
		support.values += i == 0 || results[i] != results[i - 1];
	support.shards = bms_num_members(shards);
	pfree(results);
	return support;
}

/*
 * The finding, if it explains the sample and that is unlikely to be by chance.
 * A row could have been in any of so many places; 0 if chance plays no part.
 */
static Finding *
try_guess(const Detector *detector, const Guess *guess, int count, Span *periods,
		  int places, const char *claim)
{
	double tolerance = guess->method->ordered ? CHANCE_OF_REMAINDER : CHANCE_OF_HASH;
	Support support;
	Finding *finding;

	if (periods == NULL || !explains(detector, guess, count, periods))
		return NULL;
	support = count_support(detector, guess);
	if (support.rows == 0 || (places > 0 && pow(places, -support.values) > tolerance))
		return NULL;

	finding = palloc0(sizeof(Finding));
	finding->proposal.periods = periods;
	finding->proposal.evidence =
		psprintf("%s for all %d sampled rows, with %d different values, from %d of %d "
				 "shards.",
				 claim, support.rows, support.values, support.shards,
				 detector->sample->routing->nshards);
	if (support.rows < list_length(detector->sample->rows))
		finding->proposal.doubt = DOUBT_NULLS;
	return finding;
}

static char *
formula(const Guess *guess, int count)
{
	const char *name = guess->method->name;
	const char *key = guess->java_type ?
						  psprintf("%s as a %s", guess->column_name, guess->java_type) :
						  guess->column_name;

	if (ms_method_is_jump(guess->method))
		return psprintf("jump(%s, %d)", key, count);
	if (!guess->method->ordered || guess->method->date_digits > 0)
		key = psprintf("%s(%s)", name, key);
	return count > 0 ? psprintf("%s mod %d", key, count) : pstrdup(key);
}

static void
try_databases(Detector *detector, const Guess *guess)
{
	const Numbering *numbering = &detector->layout->by_database;
	int count = numbering->count;
	Finding *finding = try_guess(detector, guess, count, numbering->periods, count,
								 psprintf("%s is the db_index", formula(guess, count)));

	if (finding == NULL)
		return;
	finding->proposal.options = key_options(guess, "db_", guess->method->name, count);
	finding->proposal.periods =
		palloc0(sizeof(Span) * detector->sample->routing->nshards);
	finding->whole = detector->layout->ndatabases == detector->sample->routing->nshards;
	detector->of_databases = lappend(detector->of_databases, finding);
}

/* Tries a numbering of the tables; if modulus is set, as the key's remainders. */
static Finding *
try_tables(Detector *detector, const Guess *guess, const Numbering *numbering,
		   bool modulus, const char *claim)
{
	int count = modulus ? numbering->count : 0;
	const char *algorithm = guess->method->name;
	Finding *finding =
		try_guess(detector, guess, count, numbering->periods, numbering->count,
				  psprintf("%s %s", formula(guess, count), claim));

	if (finding == NULL)
		return NULL;
	if (!modulus && strcmp(algorithm, "mod") == 0)
		algorithm = "range";
	finding->proposal.options = key_options(guess, "table_", algorithm, count);
	finding->whole = numbering->whole;
	detector->of_tables = lappend(detector->of_tables, finding);
	return finding;
}

static bool
try_dated_names(Detector *detector, const Guess *guess)
{
	const char *pattern;
	Numbering numbering = ms_number_by_date(detector->layout, guess->method, &pattern);
	Finding *finding = try_tables(detector, guess, &numbering, false,
								  "is the date in the table's name");

	if (finding != NULL)
		finding->proposal.options =
			add_option(finding->proposal.options, "table_", "pattern", pattern);
	return finding != NULL;
}

/* The least and greatest period seen on each shard; NULL if a row has none. */
static Span *
observe_ranges(const Detector *detector, const Guess *guess)
{
	int nshards = detector->sample->routing->nshards;
	Span *seen = palloc(sizeof(Span) * nshards);

	for (int i = 0; i < nshards; i++)
		seen[i] = SPAN_EMPTY;
	foreach_ptr(SampledRow, row, detector->sample->rows)
	{
		Span own;

		if (row->isnull[guess->column])
			continue;
		if (!periods_of_row(guess, row, 0, &own))
			return NULL;

		/* Where the time zone is not known, the day in between. */
		own.low = own.high =
			own.low == own.high ? own.low : ms_next_period(guess->method, own.low);
		seen[row->shard].low = Min(seen[row->shard].low, own.low);
		seen[row->shard].high = Max(seen[row->shard].high, own.high);
	}
	return seen;
}

static bool
try_even_ranges(Detector *detector, const Guess *guess, const Span *seen)
{
	int64 width = 0;
	int64 origin = 0;
	Numbering numbering = ms_number_by_width(detector->layout, seen, &width, &origin);
	Finding *finding = try_tables(
		detector, guess, &numbering, false,
		psprintf("falls in ranges of %lld, one to a table,", (long long) width));
	List **options;

	if (finding == NULL)
		return false;
	options = &finding->proposal.options;
	*options = add_option(*options, "period_", "width", ms_wide_text(width));
	if (origin != 0)
		*options = add_option(*options, "period_", "origin", ms_wide_text(origin));
	return true;
}

static void
try_ranges(Detector *detector, const Guess *guess)
{
	const Span *seen = observe_ranges(detector, guess);

	if (seen == NULL ||
		(guess->method->date_digits == 0 && try_even_ranges(detector, guess, seen)))
		return;
	for (int by_name = 0; by_name <= 1; by_name++)
	{
		Numbering numbering =
			ms_number_by_ranges(detector->layout, guess->method, seen, by_name);
		Finding *finding =
			try_tables(detector, guess, &numbering, false,
					   "falls in ranges, whose ends are fitted to the sample,");

		if (finding != NULL)
		{
			finding->proposal.doubt += DOUBT_FITTED_RANGES;
			return;
		}
	}
}

static void
try_everything(Detector *detector, const Guess *guess)
{
	const Method *method = guess->method;

	if (method->date_digits > 0)
	{
		if (!try_dated_names(detector, guess) && method->date_digits == 8)
			try_ranges(detector, guess);
		return;
	}
	try_databases(detector, guess);
	foreach_ptr(Numbering, numbering, detector->layout->numberings)
	{
		(void) try_tables(detector, guess, numbering, true, "numbers the tables");
		if (method->bits > 0)
		{
			Numbering arcs =
				ms_number_by_arcs(detector->layout, numbering, method->bits);

			(void) try_tables(detector, guess, &arcs, false,
							  "falls in equal parts of its range");
		}
	}
	if (method->ordered)
		try_ranges(detector, guess);
}

static void
try_column(Detector *detector, int column, AttrNumber attnum)
{
	Oid relid = detector->sample->routing->relid;
	KeyClass key_class = ms_key_class(getBaseType(get_atttype(relid, attnum)));

	for (const Method *method = ms_methods; method->name != NULL; method++)
	{
		/* Middleware often hashes a number's text.  "range" is "mod" without a count.
		 */
		bool has_second = method->takes_java_type &&
						  (key_class == KEY_NUMBER || ms_method_is_jump(method));

		if ((method->classes & key_class) == 0 || strcmp(method->name, "range") == 0)
			continue;
		for (int as_string = 0; as_string <= (has_second ? 1 : 0); as_string++)
		{
			Guess guess = {column, get_attname(relid, attnum, false), method,
						   as_string ? "string" : NULL};

			guess.key =
				ms_scheme_read(relid, key_options(&guess, "table_", method->name, 1))
					->table_key;
			try_everything(detector, &guess);
		}
	}
}

static List *
propose(List *proposals, const Finding *first, const Finding *second)
{
	Proposal *proposal = palloc(sizeof(Proposal));

	*proposal = first->proposal;
	proposal->order = list_length(proposals);
	if (second != NULL)
	{
		proposal->options =
			list_concat_copy(proposal->options, second->proposal.options);
		proposal->periods = second->proposal.periods;
		proposal->evidence =
			psprintf("%s %s", proposal->evidence, second->proposal.evidence);
		proposal->doubt += second->proposal.doubt + DOUBT_SECOND_KEY;
	}
	return lappend(proposals, proposal);
}

static int
compare_proposals(const ListCell *a, const ListCell *b)
{
	const Proposal *x = lfirst(a);
	const Proposal *y = lfirst(b);

	return x->doubt != y->doubt ? x->doubt - y->doubt : x->order - y->order;
}

static void
report_partial(const Detector *detector)
{
	List *findings = list_concat_copy(detector->of_databases, detector->of_tables);

	ereport(NOTICE,
			errmsg("no built-in routing explains the %d sampled rows of \"%s\"",
				   list_length(detector->sample->rows),
				   get_rel_name(detector->sample->routing->relid)),
			findings ? errdetail("Only this part was found: %s",
								 ((Finding *) linitial(findings))->proposal.evidence) :
					   0);
}

List *
ms_detect_routing(const Sample *sample)
{
	Detector detector = {sample, ms_layout_of(sample->routing)};
	List *proposals = NIL;

	foreach_int(attnum, sample->attnums)
		try_column(&detector, foreach_current_index(attnum), (AttrNumber) attnum);

	foreach_ptr(Finding, databases, detector.of_databases)
	{
		if (databases->whole)
			proposals = propose(proposals, databases, NULL);
		foreach_ptr(Finding, tables, detector.of_tables)
		{
			if (!databases->whole && !tables->whole)
				proposals = propose(proposals, databases, tables);
		}
	}
	foreach_ptr(Finding, tables, detector.of_tables)
	{
		if (tables->whole)
			proposals = propose(proposals, tables, NULL);
	}
	if (proposals == NIL)
		report_partial(&detector);
	list_sort(proposals, compare_proposals);
	return list_truncate(proposals, MAX_PROPOSALS);
}
