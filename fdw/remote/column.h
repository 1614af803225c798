/*
 * column.h
 *		A MySQL column, as the header of a result describes it.
 *
 * Free of PostgreSQL's and MySQL's headers, so that both sides can include it.
 */
#ifndef MS_REMOTE_COLUMN_H
#define MS_REMOTE_COLUMN_H

#include <stdint.h>

typedef enum RemoteKind : uint8_t
{
	REMOTE_NULL,
	REMOTE_INTEGER,
	REMOTE_DECIMAL,
	REMOTE_FLOAT,
	REMOTE_DOUBLE,
	REMOTE_BIT,
	REMOTE_YEAR,
	REMOTE_DATE,
	REMOTE_DATETIME,
	REMOTE_TIMESTAMP,
	REMOTE_TIME,
	REMOTE_TEXT, /* CHAR, VARCHAR and the TEXT types */
	REMOTE_ENUM,
	REMOTE_SET,
	REMOTE_BINARY, /* BINARY, VARBINARY and the BLOB types */
	REMOTE_JSON,   /* MySQL only; MariaDB's is REMOTE_TEXT */
	REMOTE_GEOMETRY,
	REMOTE_NATIVE_TEXT /* MariaDB's UUID, INET4, INET6: print as text, compare not */
} RemoteKind;

/* Has no padding, so that two can be compared and hashed as bytes. */
typedef struct RemoteType
{
	uint32_t length; /* bytes of a string, digits of DECIMAL, bits of BIT or integer */
	uint16_t collation; /* MySQL's number for it; 0 unless the column holds text */
	RemoteKind kind;
	uint8_t scale; /* fractional digits; REMOTE_FREE_SCALE for plain floats */
	bool is_unsigned;
	bool zerofill;
	bool not_null;
	bool fixed_width; /* CHAR or BINARY */
} RemoteType;

#define REMOTE_FREE_SCALE 255

typedef struct RemoteColumn
{
	const char *name; /* in UTF-8 */
	RemoteType type;
	bool indexed; /* some index starts with it */
} RemoteColumn;

#endif
