/*
 * hash.c
 *		The built-in hashes as an SQL function, for rings and users' algorithms.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "routing/key.h"
#include "routing/scheme.h"

PG_FUNCTION_INFO_V1(ms_hash);
PG_FUNCTION_INFO_V1(ms_hash_bits);

Datum
ms_hash_bits(PG_FUNCTION_ARGS)
{
	const Method *method = ms_find_method(TextDatumGetCString(PG_GETARG_DATUM(0)));

	if (method == NULL || method->bits == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT32(method->bits);
}

Datum
ms_hash(PG_FUNCTION_ARGS)
{
	const char *name = ms_trim(TextDatumGetCString(PG_GETARG_DATUM(0)));
	Span seed = ms_wide_from_numeric(PG_GETARG_DATUM(2));
	Algorithm algorithm = {ms_find_method(name)};
	RoutingKey key = {1, get_fn_expr_argtype(fcinfo->flinfo, 1), &algorithm};
	KeyValue value;
	int128 result;

	algorithm.key_class = ms_key_class(key.type);
	if (algorithm.method == NULL || algorithm.method->ordered ||
		algorithm.method->reduce != NULL ||
		(algorithm.method->classes & algorithm.key_class) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" is not a hash of %s", name, format_type_be(key.type)));
	if (seed.low != seed.high || seed.low < 0 || seed.low > algorithm.method->max_seed)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the seed of %s must be a whole number from 0 to %s", name,
					   ms_wide_text(algorithm.method->max_seed)));
	algorithm.seed = (uint64) seed.low;
	algorithm.java_type = ms_default_java_type(&key);

	if (!ms_key_value(&key, PG_GETARG_DATUM(1), &value) ||
		!ms_wide_is_finite(value.ordinal) ||
		!algorithm.method->apply(&key, &value, &result))
		PG_RETURN_NULL();
	PG_RETURN_DATUM(ms_wide_to_numeric(result));
}
