/*
 * function.c
 *		A user's immutable SQL function as a sharding algorithm.
 *
 * The table's owner chose the function, so it runs as that role, under the
 * restrictions of an index expression, whoever it is that queries.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "fdw/compat.h"
#include "fdw/options.h"
#include "routing/key.h"

/* The argument types that can hold every value of the key, best first. */
static List *
argument_types(const RoutingKey *key)
{
	List *types = list_make1_oid(key->type);

	if (key->type == INT2OID)
		types = lappend_oid(types, INT4OID);
	if (key->type == INT2OID || key->type == INT4OID)
		types = lappend_oid(types, INT8OID);
	if (key->algorithm->key_class == KEY_NUMBER)
		types = lappend_oid(types, NUMERICOID);
	if (key->algorithm->key_class & (KEY_NUMBER | KEY_TEXT))
		types = lappend_oid(types, TEXTOID);
	return types;
}

/* A qualified name is found whatever the current user may see of its schema. */
static Oid
find_function(List *names, Oid argument_type)
{
	char *schema;
	char *name;

	DeconstructQualifiedName(names, &schema, &name);
	if (schema == NULL)
		return LookupFuncName(names, 1, &argument_type, true);
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						   PointerGetDatum(buildoidvector(&argument_type, 1)),
						   ObjectIdGetDatum(get_namespace_oid(schema, true)));
}

static void
report_unknown_algorithm(const RoutingKey *key)
{
	const char *name = key->algorithm->function_name;
	List *names = NIL;
	const char *closest;

	for (const Method *method = ms_methods; method->name != NULL; method++)
		names = lappend(names, unconstify(char *, method->name));
	closest = ms_closest_word(name, names);
	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
		errmsg("unknown sharding algorithm \"%s\"", name),
		errdetail("It is not built in, nor a function of one argument that takes %s.",
				  format_type_be(key->type)),
		closest ? errhint("Perhaps you meant \"%s\".", closest) :
				  errhint("Built in are: %s.", ms_join_words(names)));
}

Oid
ms_function_resolve(const RoutingKey *key, Oid owner)
{
	const char *name = key->algorithm->function_name;
	List *types = argument_types(key);
	Oid function = InvalidOid;
	List *names;
	Oid result;

	if (!SplitIdentifierString(pstrdup(name), '.', &names))
		report_unknown_algorithm(key);
	names = stringToQualifiedNameList(name, NULL);
	for (int i = 0; i < list_length(types) && !OidIsValid(function); i++)
		function = find_function(names, list_nth_oid(types, i));
	if (!OidIsValid(function))
		report_unknown_algorithm(key);

	result = get_func_rettype(function);
	if (get_func_prokind(function) != PROKIND_FUNCTION || get_func_retset(function) ||
		func_volatile(function) != PROVOLATILE_IMMUTABLE ||
		ms_key_class(result) != KEY_NUMBER ||
		isAnyTempNamespace(get_func_namespace(function)))
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("function %s cannot be a sharding algorithm",
					   format_procedure(function)),
				errhint("It must be IMMUTABLE, not temporary, and return one smallint, "
						"integer, bigint or numeric."));
	if (object_aclcheck(ProcedureRelationId, function, owner, ACL_EXECUTE) !=
		ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for function %s", format_procedure(function)),
				errhint("Grant EXECUTE to the table's owner, %s.",
						GetUserNameFromId(owner, false)));
	return function;
}

UserFunction *
ms_function_prepare(Oid function, Oid owner)
{
	UserFunction *prepared = palloc(sizeof(UserFunction));
	Oid *types;
	int ntypes;

	fmgr_info(function, &prepared->call);
	prepared->result_type = get_func_signature(function, &types, &ntypes);
	prepared->argument_type = types[0];
	prepared->owner = owner;
	prepared->search_path =
		psprintf("pg_catalog, %s, pg_temp",
				 quote_identifier(get_namespace_name(get_func_namespace(function))));
	return prepared;
}

bool
ms_function_apply(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	UserFunction *function = key->algorithm->function;
	LOCAL_FCINFO(call, 1);
	Oid caller;
	int security;
	int guc_level;
	Datum returned;
	Span number;

	InitFunctionCallInfoData(*call, &function->call, 1, DEFAULT_COLLATION_OID, NULL,
							 NULL);
	call->args[0].value = ms_key_datum(value, function->argument_type);
	call->args[0].isnull = false;

	/* An error needs no cleanup here: aborting restores both user and settings. */
	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(function->owner, security | SECURITY_RESTRICTED_OPERATION);
	guc_level = NewGUCNestLevel();
	(void) set_config_option("search_path", function->search_path, PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	returned = FunctionCallInvoke(call);
	AtEOXact_GUC(false, guc_level);
	SetUserIdAndSecContext(caller, security);

	if (call->isnull)
		return false;
	number = ms_number_span(returned, function->result_type);
	*result = number.low;
	return number.low == number.high && ms_wide_is_finite(number.low);
}
