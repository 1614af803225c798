/*
 * duration.c
 *		Finishes a sum of intervals that have no months.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

PG_FUNCTION_INFO_V1(ms_finish_duration);

static Datum
times(Datum value, int64 factor)
{
	return DirectFunctionCall2(numeric_mul, value,
							   NumericGetDatum(int64_to_numeric(factor)));
}

/* PostgreSQL adds days and times apart.  The seconds here include the days. */
Datum
ms_finish_duration(PG_FUNCTION_ARGS)
{
	Datum days = PG_GETARG_DATUM(0);
	Datum seconds =
		DirectFunctionCall2(numeric_sub, PG_GETARG_DATUM(1), times(days, SECS_PER_DAY));
	Interval *sum = palloc0(sizeof(Interval));

	sum->day = DatumGetInt32(DirectFunctionCall1(numeric_int4, days));
	sum->time =
		DatumGetInt64(DirectFunctionCall1(numeric_int8, times(seconds, USECS_PER_SEC)));
	PG_RETURN_INTERVAL_P(sum);
}
