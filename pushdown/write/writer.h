/*
 * writer.h
 *		Writes PostgreSQL's expressions as MySQL expressions of the same value.
 *
 * There is one walk.  The planner runs it to learn whether an expression can
 * be sent, over each set of types that the shards are known to have; the
 * executor runs it to get the SQL for one shard.  A refusal is sticky: the
 * walk goes on with a harmless fragment, and the caller looks at the end.
 */
#ifndef MS_WRITER_H
#define MS_WRITER_H

#include "lib/stringinfo.h"
#include "nodes/primnodes.h"
#include "pgtime.h"

#include "fdw/compat.h"
#include "fdw/convert.h"
#include "pushdown/query.h"

/* Types that are written alike.  The letters spell the signatures of Rewrites. */
typedef enum ValueClass : char
{
	CLASS_OTHER = '?',
	CLASS_BOOL = 'b',
	CLASS_INTEGER = 'i',
	CLASS_NUMERIC = 'n',
	CLASS_REAL = 'r',
	CLASS_DOUBLE = 'f',
	CLASS_TEXT = 't',
	CLASS_PADDED = 'c', /* char(n), held without its padding */
	CLASS_BYTES = 'y',
	CLASS_UUID = 'u', /* held as 16 bytes */
	CLASS_BITS = 'x', /* held as an integer */
	CLASS_DATE = 'd',
	CLASS_TIMESTAMP = 's',
	CLASS_INSTANT = 'z', /* timestamptz, held in UTC */
	CLASS_TIME = 'h',
	CLASS_INTERVAL = 'v'
} ValueClass;

#define IS_TEXT_CLASS(class) ((class) == CLASS_TEXT || (class) == CLASS_PADDED)
#define IS_FLOAT_CLASS(class) ((class) == CLASS_REAL || (class) == CLASS_DOUBLE)
#define IS_MOMENT_CLASS(class)                                                         \
	((class) == CLASS_DATE || (class) == CLASS_TIMESTAMP || (class) == CLASS_INSTANT)

/* More seconds than lie between any two moments that are written. */
#define MAX_SECONDS 1e13

/* A MySQL expression, safe as any operand, and what is known about its value. */
typedef struct Fragment
{
	ValueClass class;
	const char *sql;   /* NULL for a constant that MySQL cannot spell */
	const char *valid; /* if set, the value is NULL unless this holds */
	bool not_null;

	const Const *constant;
	bool deferred;	/* a constant whose value only the executor knows, */
	bool spellable; /* but which MySQL can spell whatever it is */

	/* Set where the value is just a column's, so that an index might serve. */
	const char *column;
	const ColumnType *source;
	const Var *var;

	/* Numbers: a bound on the absolute value.  Strings: on the bytes. */
	double size;
	int scale; /* digits after the point; with scale_sql, only zeros follow them */
	const char *scale_sql; /* the scale, where it varies from row to row */

	/* Dates and times. */
	bool ticks;	 /* see TICKS_AT_POSTGRES_EPOCH; otherwise MySQL's own type */
	bool recent; /* within the years that a TIMESTAMP can hold, or nearly */

	const char *rough_day; /* if set, the Julian day but for the offsets of zones */

	const struct Fragment *wall_clock; /* what this instant was resolved from, */
	const pg_tz *zone;				   /* and in which zone */
} Fragment;

typedef struct WriterTable
{
	Index varno;
	LogicalTable *table;
	int shard;		   /* whose types to write for; -1 in the planner */
	const char *alias; /* with its dot; empty if there is no other table */
	bool nullable;	   /* by an outer join */
	bool one_shard;	   /* the statement reads no other shard of this table */
} WriterTable;

typedef struct Writer
{
	int ntables;
	WriterTable *tables;
	const char *refusal;
	bool laborious; /* what was written takes MySQL long for each row */
	bool may_raise; /* what was written is an error for some values */

	bool strict; /* in an UPDATE or DELETE, what MySQL warns of is an error */
	bool planning;
	int variant;   /* which of each column's types the planner is trying, */
	int nvariants; /* and how many the columns have turned out to have */

	RemoteFlavor flavor; /* of the last column written */
	bool shard_specific; /* the SQL suits no other shard, even of equal types */
	bool examines_many;	 /* see ShardQuery */
	List *stale_spans;	 /* DateSpans that would make for quicker SQL */
	List *present;	/* Vars that the statement's WHERE lets through only with a value */
	bool regroups;	/* aggregates combine those of each of a database's tables, */
	List *partials; /* which are these */
	List *splits;	/* IN lists, dealt out to the shards */
	List *bounds;	/* the statement's comparisons with constants, see backward.c, */
	List *equated;	/* and the Vars that it compares with others for equality */
	bool filtering; /* the condition being written may give false for NULL */
	Fragment *case_operand; /* x in CASE x WHEN */
	int depth;
} Writer;

/* A function or operator of pg_catalog, its arguments written already. */
typedef struct Call
{
	const struct Rewrite *rewrite;
	Oid type;
	Oid collation;
	List *args;
	Fragment **arg;
} Call;

typedef struct Rewrite
{
	const char *name;
	const char *signature; /* a ValueClass for each argument */
	Fragment *(*write)(Writer *writer, const Call *call);
	const char *text; /* for the write function: most often a pattern with $1, $2 */
} Rewrite;

/* expression.c */
extern ValueClass ms_value_class(Oid type);
extern Fragment *ms_write(Writer *writer, Expr *expr);
extern Fragment *ms_write_operand(Writer *writer, Expr *expr);
extern const char *ms_write_filter(Writer *writer, List *conditions);
extern size_t ms_written_length(const char *sql);
extern const char *ms_builtin_call(Expr *expr, List **args);
extern bool ms_is_one_of(const char *name, const char *const *names);
extern Fragment *ms_refuse(Writer *writer, const char *format, ...)
	pg_attribute_printf(2, 3);
extern Fragment *ms_fragment(ValueClass class, const char *sql);
extern Fragment *ms_derive(const Fragment *from, ValueClass class, const char *sql);
extern const char *ms_sql(Writer *writer, const Fragment *fragment);
extern const char *ms_plain_sql(Writer *writer, const Fragment *fragment);
extern const char *ms_null_test(const Fragment *fragment);
extern const char *ms_always_computed(Writer *writer, const Fragment *value);
extern const char *ms_expand(Writer *writer, const char *pattern, const Call *call);
extern const Const *ms_fixed_argument(Writer *writer, const Call *call, int n);
extern Fragment *ms_write_relabel(Writer *writer, const Call *call);

/* conditional.c */
extern Fragment *ms_write_case(Writer *writer, CaseExpr *expr);
extern Fragment *ms_write_coalesce(Writer *writer, CoalesceExpr *expr);
extern Fragment *ms_write_extreme(Writer *writer, MinMaxExpr *expr);
extern Fragment *ms_write_nullif(Writer *writer, NullIfExpr *expr);
extern Fragment *ms_only_when(Writer *writer, const char *condition, Fragment *value);

/* column.c */
extern WriterTable *ms_writer_table(Writer *writer, Index varno);
extern Fragment *ms_write_column(Writer *writer, const Var *var);
extern const char *ms_fetch_column(Writer *writer, const Var *var, OutputForm *form);
extern Fragment *ms_column_identity(Writer *writer, const Var *var);

/* invalid_dates.c */
extern const char *ms_null_search(Writer *writer, const Fragment *value);

/* literal.c */
typedef enum Fit
{
	FIT_EXACT,
	FIT_ROUNDED_DOWN,
	FIT_BELOW_ALL,
	FIT_ABOVE_ALL
} Fit;

extern Fragment *ms_write_constant(const Const *constant);
extern Fit ms_fit_constant(const Fragment *operand, const Const *constant,
						   const char **literal);
extern int64 ms_constant_ticks(const Const *constant);
extern const Const *ms_constant_instant(const Const *constant);

/* compare.c */
typedef enum Comparison
{
	CMP_NONE,
	CMP_LT,
	CMP_LE,
	CMP_EQ,
	CMP_GE,
	CMP_GT,
	CMP_NE
} Comparison;

extern Comparison ms_comparison(Oid opno);
extern Comparison ms_commute(Comparison comparison);
extern Fragment *ms_compare(Writer *writer, Comparison comparison, Oid collation,
							Fragment *left, Fragment *right);
extern Fragment *ms_write_in_list(Writer *writer, ScalarArrayOpExpr *expr);
extern Fragment *ms_write_distinct(Writer *writer, DistinctExpr *expr);
extern Fragment *ms_write_row_compare(Writer *writer, RowCompareExpr *expr);

/* backward.c; CMP_EQ stands for any test that single values pass. */
extern void ms_note_bound(Writer *writer, const Fragment *operand,
						  Comparison comparison, const char *literal);
extern bool ms_may_be_read_forwards(const Writer *writer, const Fragment *key);

/* number.c */
#define DECIMAL_MAX_DIGITS 65
#define DECIMAL_MAX_SCALE 30

extern const Rewrite ms_number_rewrites[];
extern Fragment *ms_checked_decimal(Writer *writer, Fragment *fragment);
extern const char *ms_scale_sql(const Fragment *fragment);

/* quotient.c */
extern Fragment *ms_write_quotient(Writer *writer, const Call *call);

/* text.c */
extern const Rewrite ms_text_rewrites[];
extern const char *ms_exact_collation(RemoteFlavor flavor);
extern const char *ms_collate_exactly(Writer *writer, const char *sql);
extern bool ms_collates_exactly(const ColumnType *type);
extern bool ms_check_collation(Writer *writer, Oid collation, bool ordered);
extern const char *ms_text_bytes(Writer *writer, const Fragment *fragment);
extern List *ms_text_spellings(const Writer *writer, const Fragment *operand,
							   List *literals);
extern bool ms_text_columns_match(const Fragment *left, const Fragment *right);
extern const char *ms_like_literal(const char *pattern);
extern const char *ms_like_narrowing(Writer *writer, const Fragment *operand,
									 const char *pattern);

/* sieve.c */
extern const char *ms_write_sieve(Writer *writer, Expr *expr);

/* regex.c */
extern List *ms_regex_patterns(const char *regex);

/* calendar.c */
extern int ms_time_unit(const Const *name);
extern int64 ms_usecs_per_unit(int unit);
extern Fragment *ms_ticks_fragment(const Fragment *from, ValueClass class,
								   const char *sql);
extern Fragment *ms_in_ticks(Writer *writer, Fragment *moment);
extern const char *ms_rough_day(const Fragment *moment);
extern const char *ms_calendar_date(const Fragment *moment);
extern Fragment *ms_truncate_moment(Writer *writer, Fragment *moment, int unit);
extern Fragment *ms_period_label(Writer *writer, Fragment *local, int unit);
extern const char *ms_whole_field(const Fragment *local, int unit);

/* datetime.c */
extern const Rewrite ms_datetime_rewrites[];
extern Fragment *ms_wall_clock(Writer *writer, Fragment *moment, const pg_tz *zone);
extern Fragment *ms_instant(Writer *writer, Fragment *moment, const pg_tz *zone);

/* duration.c */
extern const Rewrite ms_duration_rewrites[];

/* format.c */
extern int ms_common_unit(int a, int b);
extern int
ms_format_unit(const char *format); /* within which it cannot change, or -1 */
extern Fragment *ms_write_to_char(Writer *writer, const Call *call);

/* zone.c */
typedef enum ZoneLookup
{
	OFFSET_AT_INSTANT,
	OFFSET_AT_WALL_CLOCK,
	GAP_AT_WALL_CLOCK, /* how far a time that the zone skips is moved on */
	GAP_AT_MIDNIGHT	   /* the same for a date, which most gaps cannot concern */
} ZoneLookup;

/* The planner cannot know each execution's zone: it writes a mark for the table. */
#define ZONE_MARK '\xfe'
#define MAX_ZONE_LOOKUP_LENGTH 24000

extern const pg_tz *ms_named_zone(const Const *name);
extern const char *ms_zone_lookup(const pg_tz *zone, ZoneLookup lookup,
								  const char *ticks, bool recent);
extern void ms_zone_offsets_near(const pg_tz *zone, int64 ticks, int64 *least,
								 int64 *greatest);

/* aggregate.c */
extern const char *ms_grouping_sql(Writer *writer, const Fragment *value);
extern Fragment *ms_write_aggregate(Writer *writer, Aggref *aggref);

/* bucket.c */
extern Expr *ms_bucket_argument(Expr *expr);
extern bool ms_bucket_is_quicker(Expr *expr);
extern List *ms_write_bucket(Writer *writer, Expr *expr);

#endif
