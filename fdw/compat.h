/*
 * compat.h
 *		Every difference between PostgreSQL 15, 16, 17 and 18.
 *
 * Code is written against the newest interface; older versions are adapted
 * to it here.
 */
#ifndef MS_COMPAT_H
#define MS_COMPAT_H

#include "commands/explain.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "storage/latch.h"
#include "utils/guc_tables.h"

#if PG_VERSION_NUM < 150000
#error "mysql_shard_fdw needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "parser/parse_relation.h"
#include "varatt.h"
#define ms_group_clauses(root) ((root)->processed_groupClause)
#define ms_forget_presorting(aggref) ((aggref)->aggpresorted = false)
#define ms_explains_generic_plan(es) ((es)->generic)
#define ms_set_nulling_joins(var, joins) ((var)->varnullingrels = (joins))
typedef RTEPermissionInfo RelationPermissions;
#define ms_decode_zone_abbreviation(name, type, offset, zone)                          \
	DecodeTimezoneAbbrev(0, name, type, offset, zone, &(DateTimeErrorExtra) {})
#define ms_add_permissions(query, entry)                                               \
	addRTEPermissionInfo(&(query)->rteperminfos, entry)
#define ms_create_groupingsets_path(root, rel, input, strategy, rollups, costs,        \
									ngroups)                                           \
	create_groupingsets_path(root, rel, input, NIL, strategy, rollups, costs)
#else
#define ms_group_clauses(root) ((root)->parse->groupClause)
#define ms_forget_presorting(aggref) ((void) 0)
#define ms_explains_generic_plan(es) false
#define ms_set_nulling_joins(var, joins) ((void) (joins))
typedef RangeTblEntry RelationPermissions;
#define ms_decode_zone_abbreviation(name, type, offset, zone)                          \
	(*(type) = DecodeTimezoneAbbrev(0, name, offset, zone))
#define ms_add_permissions(query, entry) (entry)
#define ms_create_groupingsets_path(root, rel, input, strategy, rollups, costs,        \
									ngroups)                                           \
	create_groupingsets_path(root, rel, input, NIL, strategy, rollups, costs, ngroups)
#endif

#if PG_VERSION_NUM >= 170000
#define ms_lock_is_held(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define ms_lock_is_held(tag, mode) LockHeldByMe(tag, mode)
#define COLLPROVIDER_BUILTIN 'b'
#endif

#if PG_VERSION_NUM < 160000
#define object_ownercheck(catalog, object, role)                                       \
	((catalog) == RelationRelationId ? pg_class_ownercheck(object, role) :             \
									   pg_foreign_server_ownercheck(object, role))
#define object_aclcheck(catalog, object, role, mode)                                   \
	((catalog) == ProcedureRelationId ?                                                \
		 pg_proc_aclcheck(object, role, mode) :                                        \
		 pg_foreign_server_aclcheck(object, role, mode))
#define stringToQualifiedNameList(string, escontext) stringToQualifiedNameList(string)
#endif

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#include "rewrite/rewriteManip.h"
#define ms_pathkey_descends(pathkey) ((pathkey)->pk_cmptype == COMPARE_GT)
#define ms_set_reverse_sort(clause, reverse) ((clause)->reverse_sort = (reverse))

/* A copy of an expression over group keys, as it is before grouping sets null them. */
#define ms_without_grouping_marks(root, expr)                                          \
	((Expr *) remove_nulling_relids((Node *) (expr),                                   \
									bms_make_singleton((root)->group_rtindex), NULL))
#else
#define ms_pathkey_descends(pathkey) ((pathkey)->pk_strategy == BTGreaterStrategyNumber)
#define ms_set_reverse_sort(clause, reverse) ((void) 0)
#define ms_without_grouping_marks(root, expr) copyObject(expr)
#endif

/* The members of a class, with those of these child relations. */
static inline List *
ms_eclass_members(EquivalenceClass *eclass, Relids relids)
{
#if PG_VERSION_NUM >= 180000
	EquivalenceMemberIterator members;
	List *all = NIL;

	setup_eclass_member_iterator(&members, eclass, relids);
	for (EquivalenceMember *member; (member = eclass_member_iterator_next(&members));)
		all = lappend(all, member);
	return all;
#else
	return eclass->ec_members;
#endif
}

#if PG_VERSION_NUM < 170000
#define ms_create_wait_set(nevents) CreateWaitEventSet(TopMemoryContext, nevents)

/* The typed loops of 17's pg_list.h; the outer loop only declares var. */
#define foreach_typed(declaration, var, list, value)                                   \
	for (declaration = 0, *var##__once = (void *) 1; var##__once; var##__once = NULL)  \
		for (ForEachState var##__state = {(list), 0};                                  \
			 var##__state.l != NIL && var##__state.i < var##__state.l->length &&       \
			 ((var) = value(&var##__state.l->elements[var##__state.i]), true);         \
			 var##__state.i++)
#define foreach_ptr(type, var, list) foreach_typed(type *var, var, list, lfirst)
#define foreach_node(type, var, list) foreach_ptr(type, var, list)
#define foreach_int(var, list) foreach_typed(int var, var, list, lfirst_int)
#undef foreach_current_index
#define foreach_current_index(var) (var##__state.i)
#else
#define ms_create_wait_set(nevents) CreateWaitEventSet(NULL, nevents)
#endif

#if PG_VERSION_NUM >= 180000
#include "rewrite/rewriteHandler.h"

/* A CHECK constraint as new rows must meet it; NULL if they need not. */
#define ms_enforced_check(rel, check)                                                  \
	((check)->ccenforced ? (Expr *) expand_generated_columns_in_expr(                  \
							   stringToNode((check)->ccbin), rel, 1) :                 \
						   NULL)
#else
#define ms_enforced_check(rel, check) ((Expr *) stringToNode((check)->ccbin))
#define ATTRIBUTE_GENERATED_VIRTUAL 'v'
#endif

/* Is this a column that MySQL has?  PostgreSQL computes the virtual ones. */
#define ms_is_stored(attribute)                                                        \
	(!(attribute)->attisdropped &&                                                     \
	 (attribute)->attgenerated != ATTRIBUTE_GENERATED_VIRTUAL)

#if PG_VERSION_NUM < 160000
#include "executor/executor.h"
#include "miscadmin.h"

static inline Oid
ExecGetResultRelCheckAsUser(ResultRelInfo *relation, EState *estate)
{
	const ResultRelInfo *root =
		relation->ri_RootResultRelInfo ? relation->ri_RootResultRelInfo : relation;
	Oid user = exec_rt_fetch(root->ri_RangeTableIndex, estate)->checkAsUser;

	return OidIsValid(user) ? user : GetUserId();
}
#endif

#if PG_VERSION_NUM >= 160000
#define ms_find_setting(name) find_option(name, false, true, ERROR)
#else
static inline struct config_generic *
ms_find_setting(const char *name)
{
	for (int i = 0; i < GetNumConfigOptions(); i++)
	{
		if (pg_strcasecmp(get_guc_variables()[i]->name, name) == 0)
			return get_guc_variables()[i];
	}
	return NULL;
}
#endif

/* An expression of a parsed query, with group keys written out in full. */
#if PG_VERSION_NUM >= 180000
#define ms_ungrouped(query, expr)                                                      \
	((query)->hasGroupRTE ? flatten_group_exprs(NULL, query, expr) : (expr))
#else
#define ms_ungrouped(query, expr) (expr)
#endif

#if PG_VERSION_NUM < 160000
/* 15 declares its callbacks with (), which in C23 means that they take nothing. */
#define ms_callback(result, function) ((result (*)())(pg_funcptr_t) (function))
#define expression_tree_walker(node, walker, context)                                  \
	expression_tree_walker(node, ms_callback(bool, walker), context)
#define expression_tree_mutator(node, mutator, context)                                \
	expression_tree_mutator(node, ms_callback(Node *, mutator), context)
#define query_tree_walker(query, walker, context, flags)                               \
	query_tree_walker(query, ms_callback(bool, walker), context, flags)
#endif

/* Loops over the members of a Bitmapset. */
#define foreach_member(var, set)                                                       \
	for (int var = bms_next_member(set, -1); (var) >= 0;                               \
		 (var) = bms_next_member(set, var))

#endif
