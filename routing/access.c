/*
 * access.c
 *		Who may look at and change the routing of a table or server.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_foreign_server.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "fdw/compat.h"
#include "fdw/options.h"
#include "routing/access.h"

PG_FUNCTION_INFO_V1(ms_begin_editing);

/* Users may give the wrapper another name, or make a second one. */
bool
ms_is_shard_server(Oid server)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;

	return OidIsValid(handler) &&
		   get_func_namespace(handler) == get_namespace_oid("mysql_shard", false);
}

bool
ms_is_shard_table(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		   ms_is_shard_server(GetForeignTable(relid)->serverid);
}

static void
require_shard_table(Oid relid)
{
	const char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	if (!ms_is_shard_table(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a foreign table of mysql_shard_fdw", name));
}

void
ms_require_owner(Oid relid)
{
	require_shard_table(relid);
	if (!object_ownercheck(RelationRelationId, relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_FOREIGN_TABLE, get_rel_name(relid));
}

void
ms_lock_for_editing(Oid relid)
{
	/* Check first, so that nobody can block a table that is not theirs. */
	ms_require_owner(relid);
	LockRelationOid(relid, ShareRowExclusiveLock);
	ms_require_owner(relid);
}

Datum
ms_begin_editing(PG_FUNCTION_ARGS)
{
	Oid relid = PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0);

	ms_lock_for_editing(relid);
	return DirectFunctionCall1(
		namein, CStringGetDatum(
					GetForeignServer(GetForeignTable(relid)->serverid)->servername));
}

void
ms_lock_for_reading(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	require_shard_table(relid);
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE, get_rel_name(relid));
}

Oid
ms_lock_server(const char *name)
{
	Oid server = get_foreign_server_oid(name, true);

	/* Text is not folded to lower case, as the name in CREATE SERVER was. */
	if (!OidIsValid(server))
	{
		name = ms_trim(name);
		name = downcase_truncate_identifier(name, (int) strlen(name), false);
		server = get_foreign_server_oid(name, false);
	}
	LockDatabaseObject(ForeignServerRelationId, server, 0, AccessShareLock);
	if (get_foreign_server_oid(name, false) != server)
		return ms_lock_server(name);
	if (!ms_is_shard_server(server))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a server of mysql_shard_fdw", name));
	return server;
}

void
ms_require_server_owner(Oid server)
{
	if (!object_ownercheck(ForeignServerRelationId, server, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_FOREIGN_SERVER,
					   GetForeignServer(server)->servername);
}
