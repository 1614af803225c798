/*
 * variance.c
 *		Finishes an exact variance or standard deviation from its three sums.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

PG_FUNCTION_INFO_V1(ms_finish_variance);

static Datum
multiply(Datum a, Datum b)
{
	return DirectFunctionCall2(numeric_mul, a, b);
}

static bool
is_positive(Datum value)
{
	return DatumGetBool(
		DirectFunctionCall2(numeric_gt, value, NumericGetDatum(int64_to_numeric(0))));
}

/*
 * The root at the scale of its argument, where sqrt() would choose its own.  It
 * is first taken to so many digits that rounding twice cannot change it.
 */
static Datum
root_at_same_scale(Datum variance)
{
	int scale = DatumGetInt32(DirectFunctionCall1(numeric_scale, variance));
	int digits =
		(int) strlen(DatumGetCString(DirectFunctionCall1(numeric_out, variance)));
	Datum padded = DirectFunctionCall2(numeric_round, variance,
									   Int32GetDatum(2 * scale + digits + 4));

	return DirectFunctionCall2(numeric_round, DirectFunctionCall1(numeric_sqrt, padded),
							   Int32GetDatum(scale));
}

/* Takes the steps that PostgreSQL's own final function does, to give its digits. */
Datum
ms_finish_variance(PG_FUNCTION_ARGS)
{
	Datum count = PG_GETARG_DATUM(0);
	Datum sum = PG_GETARG_DATUM(1);
	Datum sum_of_squares = PG_GETARG_DATUM(2);
	bool sample = PG_GETARG_BOOL(3);
	bool root = PG_GETARG_BOOL(4);
	Datum freedom = DirectFunctionCall2(numeric_sub, count,
										NumericGetDatum(int64_to_numeric(sample)));
	Datum spread = DirectFunctionCall2(numeric_sub, multiply(count, sum_of_squares),
									   multiply(sum, sum));
	Datum variance;

	if (!is_positive(freedom))
		PG_RETURN_NULL();
	if (numeric_is_nan(DatumGetNumeric(spread)))
		PG_RETURN_DATUM(spread);
	if (!is_positive(spread))
		PG_RETURN_NUMERIC(int64_to_numeric(0));
	variance = DirectFunctionCall2(numeric_div, spread, multiply(count, freedom));
	PG_RETURN_DATUM(root ? root_at_same_scale(variance) : variance);
}
