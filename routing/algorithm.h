/*
 * algorithm.h
 *		Turns the value of a sharding key into the number that rules speak of.
 */
#ifndef MS_ALGORITHM_H
#define MS_ALGORITHM_H

#include "fmgr.h"
#include "pgtime.h"

#include "routing/routing.h"
#include "routing/wide.h"

/* Bits, so that an algorithm can list those that it takes. */
typedef enum KeyClass
{
	KEY_UNSUPPORTED = 0,
	KEY_NUMBER = 0x01, /* the integer types and numeric */
	KEY_TIME = 0x02,   /* date, timestamp and timestamptz */
	KEY_TEXT = 0x04,   /* text, varchar, char and uuid */
	KEY_BYTES = 0x08
} KeyClass;

/* The key's class in a Java application, on which hashCode() depends. */
typedef enum JavaType
{
	JAVA_INTEGER,
	JAVA_LONG,
	JAVA_BIGINTEGER,
	JAVA_STRING,
	JAVA_NONE
} JavaType;

/* A value of a key, in the one form that algorithms take. */
typedef struct KeyValue
{
	int128 ordinal;	   /* a number, or days or microseconds since 2000 */
	const char *bytes; /* text in the database's encoding, or bytes; else NULL */
	int length;
} KeyValue;

typedef struct Algorithm Algorithm;

/* A user's immutable function, and how to call it. */
typedef struct UserFunction
{
	FmgrInfo call;
	Oid argument_type;
	Oid result_type;
	Oid owner; /* of the table; the function runs as this role */
	const char *search_path;
} UserFunction;

/* What the option db_algorithm or table_algorithm names. */
typedef struct Method
{
	const char *name;
	bool (*apply)(const RoutingKey *key, const KeyValue *value, int128 *result);
	int32 (*reduce)(int128 result, int32 count); /* NULL for the modulus */
	int classes;								 /* the KeyClasses that it takes */
	bool ordered; /* a greater number or time never gives a lesser result */
	uint64 max_seed;
	bool takes_java_type;
	int date_digits; /* 4, 6 or 8 for year, month and day */
	int bits;		 /* of a hash whose results are spread evenly */
} Method;

/* A method as one table applies it to one key. */
struct Algorithm
{
	const Method *method;
	KeyClass key_class;
	int32 count; /* db_count or table_count; 0 if not set */
	uint64 seed;
	JavaType java_type;
	pg_tz *zone; /* where the days of a timestamptz begin; NULL if not known */

	/* Facts of the column. */
	int32 typmod;
	bool fractional; /* a numeric whose values need not be whole */
	bool comparable; /* equal values are the same bytes */
	bool not_null;

	/* Only for a user's function. */
	const char *function_name;
	UserFunction *function;
};

extern const Method ms_methods[]; /* ends with a NULL name */
extern const Method ms_function_method;

extern const Method *ms_find_method(const char *name);
extern bool ms_method_is_jump(const Method *method);

/*
 * The results that a key's value may have: one, unless the time zone is not
 * known.  Returns false if the algorithm has no place for the value.
 */
extern bool ms_algorithm_apply(const RoutingKey *key, const KeyValue *value,
							   Span *results);

/* Brings a result into 0 .. count - 1. */
extern int32 ms_algorithm_reduce(const Algorithm *algorithm, int128 result,
								 int32 count);

/* Do two keys give equal values equal results, before these are reduced? */
extern bool ms_algorithms_agree(const RoutingKey *a, const RoutingKey *b);

/* Microseconds that a zone's clocks are ahead of UTC at an instant. */
extern int64 ms_zone_offset(pg_tz *zone, int128 instant);

/* function.c */
extern Oid ms_function_resolve(const RoutingKey *key, Oid owner);
extern UserFunction *ms_function_prepare(Oid function, Oid owner);
extern bool ms_function_apply(const RoutingKey *key, const KeyValue *value,
							  int128 *result);

#endif
