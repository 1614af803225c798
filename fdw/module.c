/*
 * module.c
 *		Loads the library and hands PostgreSQL the wrapper's callbacks.
 */
#include "postgres.h"

#include "fmgr.h"
#include "foreign/fdwapi.h"
#include "utils/guc.h"

#include "fdw/jobs/jobs.h"
#include "fdw/modify/modify.h"
#include "fdw/remote/remote.h"
#include "fdw/scan/scan.h"
#include "fdw/setup/import.h"
#include "fdw/statistics/analyze.h"
#include "merge/rollup/rollup.h"
#include "pushdown/page.h"
#include "pushdown/planner.h"
#include "routing/routing.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(ms_handler);

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	ms_routing_init();
	ms_remote_init();
	ms_next_id_init();
	ms_estimate_init();
	ms_page_init();
	ms_group_paths_init();
	ms_key_paths_init();
	ms_jobs_init();
	ms_rollup_init();
	MarkGUCPrefixReserved("mysql_shard");
}

Datum
ms_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = ms_get_rel_size;
	routine->GetForeignPaths = ms_get_paths;
	routine->GetForeignJoinPaths = ms_get_join_paths;
	routine->GetForeignUpperPaths = ms_get_page_paths;
	routine->GetForeignPlan = ms_get_plan;

	routine->BeginForeignScan = ms_begin_scan;
	routine->IterateForeignScan = ms_iterate_scan;
	routine->ReScanForeignScan = ms_rescan;
	routine->EndForeignScan = ms_end_scan;
	routine->ExplainForeignScan = ms_explain_scan;
	routine->AnalyzeForeignTable = ms_analyze_table;
	routine->ImportForeignSchema = ms_import_schema;

	ms_add_modify_callbacks(routine);

	PG_RETURN_POINTER(routine);
}
