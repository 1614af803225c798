/*
 * module.c
 *		Loads the library and hands PostgreSQL the wrapper's callbacks.
 */
#include "postgres.h"

#include "fmgr.h"
#include "foreign/fdwapi.h"
#include "utils/guc.h"

#include "fdw/remote/remote.h"
#include "routing/routing.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(ms_handler);

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	ms_routing_init();
	ms_remote_init();
	MarkGUCPrefixReserved("mysql_shard");
}

Datum
ms_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	PG_RETURN_POINTER(routine);
}
