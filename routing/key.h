/*
 * key.h
 *		Reads PostgreSQL's values as values of a sharding key.
 */
#ifndef MS_KEY_H
#define MS_KEY_H

#include "access/stratnum.h"

#include "routing/algorithm.h"

/* Types are given with domains resolved. */
extern KeyClass ms_key_class(Oid type);

/* Is this a numeric that is declared with decimal places? */
extern bool ms_has_scale(Oid type, int32 typmod);

/* Numbers and times have ordinals; text and bytes do not. */
static inline bool
ms_key_has_ordinals(const RoutingKey *key)
{
	return (key->algorithm->key_class & (KEY_NUMBER | KEY_TIME)) != 0;
}

/* The integers on either side of a value of a KEY_NUMBER type. */
extern Span ms_number_span(Datum datum, Oid type);

/* Takes a value of the key's own type; false if no algorithm could place it. */
extern bool ms_key_value(const RoutingKey *key, Datum datum, KeyValue *value);
extern Datum ms_key_datum(const KeyValue *value, Oid type);

/* The ordinals that the key can have in MySQL. */
extern Span ms_key_domain(const RoutingKey *key);

/*
 * Narrows ordinals to those for which "key op constant" may hold, where op is
 * a B-tree strategy.  With by_day, it is the key's date that is compared.
 * Leaves them alone if the types say nothing about each other.
 */
extern void ms_key_restrict(const RoutingKey *key, bool by_day, StrategyNumber strategy,
							Datum constant, Oid type, Span *ordinals);

/* Does equality of this type and collation compare a text or bytes key bytewise? */
extern bool ms_key_equality_is_exact(const RoutingKey *key, Oid type, Oid collation);

/* The one value of a text or bytes key that equals a constant, if there is only one. */
extern bool ms_key_equal_value(const RoutingKey *key, Datum constant, Oid type,
							   Oid collation, KeyValue *value);

#endif
