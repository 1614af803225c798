/*
 * modify.c
 *		The callbacks for statements that change a table a row at a time.
 *
 * Changes are held back and sent in bulk, unless something could tell: a row
 * trigger, RETURNING, a view's check option or a user's volatile function.  That
 * is the same for INSERT, COPY, UPDATE and DELETE in every version, which core's
 * own batching is not.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/planmain.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "fdw/compat.h"
#include "fdw/modify/lock.h"
#include "fdw/modify/modify.h"
#include "fdw/setup/live.h"
#include "routing/scheme.h"

/* What a statement has that may read the table that it writes. */
typedef struct Onlookers
{
	Oid relid;
	int mentions;
	bool stable_function;	/* which must see none of the changes */
	bool volatile_function; /* which must see all that were made so far */
} Onlookers;

static ExecProcNodeMtd core_modify_table;

static bool
is_updatable(Oid relid)
{
	const ForeignTable *table = GetForeignTable(relid);

	return ms_option_bool(
		table->options, "updatable",
		ms_option_bool(GetForeignServer(table->serverid)->options, "updatable", true));
}

static int
allowed_commands(Relation rel)
{
	return is_updatable(RelationGetRelid(rel)) ?
			   1 << CMD_INSERT | 1 << CMD_UPDATE | 1 << CMD_DELETE :
			   0;
}

void
ms_check_updatable(Oid relid)
{
	if (!is_updatable(relid))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("foreign table \"%s\" does not allow changes", get_rel_name(relid)),
			errdetail("It or its server has the option updatable 'false'."));
}

Bitmapset *
ms_sharding_keys(const Routing *routing)
{
	if (!routing->verified)
		routing =
			ms_scheme_read(routing->relid, GetForeignTable(routing->relid)->options);
	return bms_del_member(bms_add_member(bms_make_singleton(routing->db_key.attnum),
										 routing->table_key.attnum),
						  InvalidAttrNumber);
}

Bitmapset *
ms_copies(const Routing *routing, int shard)
{
	return routing->broadcast ? bms_add_range(NULL, 0, routing->nshards - 1) :
								bms_make_singleton(shard);
}

static void
add_row_identity(PlannerInfo *root, Index varno, RangeTblEntry *entry, Relation rel)
{
	add_row_identity_var(
		root,
		makeVar((int) varno, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0),
		varno, "ctid");
	if (root->parse->commandType == CMD_DELETE && root->parse->returningList != NIL)
		add_row_identity_var(
			root, makeVar((int) varno, InvalidAttrNumber, RECORDOID, -1, InvalidOid, 0),
			varno, OLD_ROW);
}

/* Functions in C, such as next_id() and random(), are trusted to run no query. */
static bool
note_function(Oid function, void *context)
{
	Onlookers *onlookers = context;
	HeapTuple row;
	Form_pg_proc form;

	if (function < FirstNormalObjectId)
		return false;
	row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for function %u", function);
	form = (Form_pg_proc) GETSTRUCT(row);
	if (form->prolang != ClanguageId && form->prolang != INTERNALlanguageId)
	{
		onlookers->stable_function |= form->provolatile == PROVOLATILE_STABLE;
		onlookers->volatile_function |= form->provolatile == PROVOLATILE_VOLATILE;
	}
	ReleaseSysCache(row);
	return false;
}

static bool
find_onlookers(Node *node, void *context)
{
	Onlookers *onlookers = context;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		const RangeTblEntry *entry = (RangeTblEntry *) node;

		onlookers->mentions +=
			entry->rtekind == RTE_RELATION && entry->relid == onlookers->relid;
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_onlookers, context,
								 QTW_EXAMINE_RTES_BEFORE);
	(void) check_functions_in_node(node, note_function, context);
	return expression_tree_walker(node, find_onlookers, context);
}

/* Returns whether each row must be written before the next is made. */
static List *
plan_modify(PlannerInfo *root, ModifyTable *plan, Index varno, int subplan)
{
	Onlookers onlookers = {planner_rt_fetch(varno, root)->relid};
	Plan *source = outerPlan(plan);

	(void) find_onlookers((Node *) root->parse, &onlookers);
	foreach_ptr(PlannerInfo, subroot, root->glob->subroots)
	{
		if (subroot != NULL)
			(void) find_onlookers((Node *) subroot->parse, &onlookers);
	}

	/* A statement must not see its own changes; see run_modify_table(). */
	if (!IsA(source, Material) &&
		(onlookers.mentions > 1 ||
		 (onlookers.stable_function && !onlookers.volatile_function) ||
		 (plan->operation != CMD_INSERT && !IsA(source, ForeignScan))))
		outerPlan(plan) = materialize_finished_plan(source);
	return list_make1_int(onlookers.volatile_function);
}

static bool
has_volatile_default(const Modify *modify)
{
	Onlookers onlookers = {InvalidOid};

	foreach_member(attnum,
				   bms_difference(ms_stored_attnums(modify->table), modify->assigned))
		(void) find_onlookers(
			build_column_default(modify->relation->ri_RelationDesc, attnum),
			&onlookers);
	return onlookers.volatile_function;
}

static void
flush(Modify *modify)
{
	ms_admit_waiting_rows(modify);
	ms_outbox_flush(modify->outbox);
	ms_flush_mirror(modify);
}

static void
read_to_the_end(MaterialState *source)
{
	source->eflags |= EXEC_FLAG_REWIND;
	while (!source->eof_underlying)
		(void) ExecProcNode(&source->ss.ps);
	ExecReScan(&source->ss.ps);
}

static TupleTableSlot *exec_insert(EState *estate, ResultRelInfo *relation,
								   TupleTableSlot *slot, TupleTableSlot *plan_slot);

/*
 * Stands in for ModifyTable's own method, as no callback comes before the first
 * row is read, or between the last row and the AFTER triggers and the row count.
 */
static TupleTableSlot *
run_modify_table(PlanState *node)
{
	ModifyTableState *state = castNode(ModifyTableState, node);
	MaterialState *source = (MaterialState *) outerPlanState(node);
	TupleTableSlot *slot;

	if (state->mt_done)
		return NULL;
	if (IsA(source, MaterialState) && !source->eof_underlying)
		read_to_the_end(source);

	slot = core_modify_table(node);
	for (int i = 0; TupIsNull(slot) && i < state->mt_nrels; i++)
	{
		const ResultRelInfo *relation = &state->resultRelInfo[i];
		Modify *modify = relation->ri_FdwState;

		if (modify == NULL || relation->ri_FdwRoutine->ExecForeignInsert != exec_insert)
			continue;
		flush(modify);
		if (state->canSetTag && !modify->immediate)
			node->state->es_processed -= modify->outbox->skipped;
	}
	return slot;
}

static bool
has_row_trigger(const TriggerDesc *triggers, CmdType command, bool after)
{
	if (triggers == NULL)
		return false;
	if (command == CMD_INSERT)
		return after ? triggers->trig_insert_after_row :
					   triggers->trig_insert_before_row;
	if (command == CMD_UPDATE)
		return after ? triggers->trig_update_after_row :
					   triggers->trig_update_before_row;
	return after ? triggers->trig_delete_after_row : triggers->trig_delete_before_row;
}

static Bitmapset *
attnums_of(const Bitmapset *offset_attnums)
{
	Bitmapset *attnums = NULL;

	foreach_member(member, offset_attnums)
		attnums = bms_add_member(attnums, member + FirstLowInvalidHeapAttributeNumber);
	return attnums;
}

static Modify *
create_modify(ModifyTableState *state, ResultRelInfo *relation, CmdType command)
{
	const ModifyTable *plan = (ModifyTable *) state->ps.plan;
	EState *estate = state->ps.state;
	TupleDesc columns = RelationGetDescr(relation->ri_RelationDesc);
	const Routing *routing =
		ms_routing_get(RelationGetRelid(relation->ri_RelationDesc));
	Modify *modify = palloc0(sizeof(Modify));

	modify->relation = relation;
	modify->estate = estate;
	modify->session =
		ms_session_open(routing->server, ExecGetResultRelCheckAsUser(relation, estate),
						estate->es_snapshot);
	routing = ms_routing_refresh(routing, modify->session, 0, NIL);
	modify->table = ms_logical_table(routing);
	modify->outbox = ms_outbox_create(modify->session, modify->table);
	ms_begin_mirror(modify);
	modify->row_memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw row", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&modify->row);
	modify->assigned =
		attnums_of(command == CMD_INSERT ? ExecGetInsertedCols(relation, estate) :
										   ExecGetAllUpdatedCols(relation, estate));
	ms_prepare_checks(modify);

	modify->reads_back = (plan != NULL && (plan->returningLists != NIL ||
										   plan->withCheckOptionLists != NIL)) ||
						 has_row_trigger(relation->ri_TrigDesc, command, true);
	modify->has_before_trigger = has_row_trigger(relation->ri_TrigDesc, command, false);
	modify->immediate =
		(modify->reads_back && command != CMD_DELETE) || modify->has_before_trigger;
	modify->readers = palloc(columns->natts * sizeof(Reader));
	foreach_member(attnum, modify->reads_back ? ms_stored_attnums(modify->table) : NULL)
		ms_reader_init(&modify->readers[attnum - 1],
					   TupleDescAttr(columns, attnum - 1)->atttypid,
					   TupleDescAttr(columns, attnum - 1)->atttypmod);

	if (command == CMD_INSERT)
	{
		ms_admit_writer(routing, false);
		modify->skips_duplicates =
			plan != NULL && plan->onConflictAction == ONCONFLICT_NOTHING;
		modify->heads = palloc0(routing->nshards * sizeof(char *));
		modify->waiting_memory = AllocSetContextCreate(
			CurrentMemoryContext, "mysql_shard_fdw rows", ALLOCSET_DEFAULT_SIZES);
	}
	else
		ms_begin_keyed(modify, state);
	relation->ri_FdwState = modify;
	return modify;
}

static void
begin_modify(ModifyTableState *state, ResultRelInfo *relation, List *private,
			 int subplan, int eflags)
{
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	create_modify(state, relation, state->operation)->immediate |=
		linitial_int(private);
	if (state->ps.ExecProcNode != run_modify_table)
		core_modify_table = state->ps.ExecProcNode;
	state->ps.ExecProcNode = run_modify_table;
}

/* For COPY and partitions, whose last rows go out only after the AFTER triggers. */
static void
begin_insert(ModifyTableState *state, ResultRelInfo *relation)
{
	const ResultRelInfo *root =
		relation->ri_RootResultRelInfo ? relation->ri_RootResultRelInfo : relation;
	Modify *modify;

	if (relation->ri_FdwState != NULL || relation->ri_usesFdwDirectModify)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot move rows into foreign table \"%s\" while updating it",
					   RelationGetRelationName(relation->ri_RelationDesc)));
	modify = create_modify(state, relation, CMD_INSERT);
	modify->immediate |=
		modify->skips_duplicates || state->operation != CMD_INSERT ||
		has_volatile_default(modify) ||
		(root->ri_TrigDesc != NULL && root->ri_TrigDesc->trig_insert_after_statement);
}

Modify *
ms_modify_of_scan(const ForeignScanState *node)
{
	ResultRelInfo **relations = node->ss.ps.state->es_result_relations;
	Index varno = ((Scan *) node->ss.ps.plan)->scanrelid;

	if (relations == NULL || varno == 0 || relations[varno - 1] == NULL)
		return NULL;
	return relations[varno - 1]->ri_FdwState;
}

static TupleTableSlot *
change_row(bool (*change)(Modify *, TupleTableSlot *, TupleTableSlot *),
		   ResultRelInfo *relation, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	Modify *modify = relation->ri_FdwState;
	MemoryContext caller = MemoryContextSwitchTo(modify->row_memory);
	bool changed = change(modify, slot, plan_slot);

	ms_flush_mirror_if_full(modify);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(modify->row_memory);
	return changed ? slot : NULL;
}

static TupleTableSlot *
exec_insert(EState *estate, ResultRelInfo *relation, TupleTableSlot *slot,
			TupleTableSlot *plan_slot)
{
	return change_row(ms_insert_row, relation, slot, plan_slot);
}

static TupleTableSlot *
exec_update(EState *estate, ResultRelInfo *relation, TupleTableSlot *slot,
			TupleTableSlot *plan_slot)
{
	return change_row(ms_update_row, relation, slot, plan_slot);
}

static TupleTableSlot *
exec_delete(EState *estate, ResultRelInfo *relation, TupleTableSlot *slot,
			TupleTableSlot *plan_slot)
{
	return change_row(ms_delete_row, relation, slot, plan_slot);
}

static void
end_modify(EState *estate, ResultRelInfo *relation)
{
	Modify *modify = relation->ri_FdwState;

	if (modify == NULL)
		return;
	flush(modify);
	ms_session_close(modify->session);
	relation->ri_FdwState = NULL;
}

void
ms_add_modify_callbacks(FdwRoutine *routine)
{
	routine->IsForeignRelUpdatable = allowed_commands;
	routine->AddForeignUpdateTargets = add_row_identity;
	routine->PlanForeignModify = plan_modify;
	routine->BeginForeignModify = begin_modify;
	routine->EndForeignModify = end_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->ExecForeignInsert = exec_insert;
	routine->ExecForeignUpdate = exec_update;
	routine->ExecForeignDelete = exec_delete;
	routine->EndForeignInsert = end_modify;
	ms_add_whole_callbacks(routine);
}
