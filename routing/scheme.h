/*
 * scheme.h
 *		What a foreign table's options say about its routing.
 */
#ifndef MS_SCHEME_H
#define MS_SCHEME_H

#include "fdw/options.h"
#include "routing/algorithm.h"

/* The most databases, or table_count, that a table may have. */
#define MAX_SHARD_COUNT 1'000'000'000

extern const OptionSpec ms_routing_options[];

/*
 * A Routing without rules, with the keys that these options name even if they
 * are not verified.  Options that do not fit together are an error.  Users'
 * functions are named, but not looked up.
 */
extern Routing *ms_scheme_read(Oid relid, List *options);

/* Looks up those functions. */
extern void ms_scheme_bind(Routing *routing);

/* The class that JDBC gives the key's column, if the algorithm cares. */
extern JavaType ms_default_java_type(const RoutingKey *key);

/* A column's name as an option gives it, without spaces or quotes around it. */
extern char *ms_key_column_name(const char *option_value);

static inline bool
ms_has_key(const RoutingKey *key)
{
	return key->attnum != InvalidAttrNumber;
}

#endif
