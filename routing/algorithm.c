/*
 * algorithm.c
 *		The built-in sharding algorithms, bit for bit as applications have them.
 */
#include "postgres.h"

#include <openssl/evp.h>
#include <xxhash.h>
#include <zlib.h>

#include "catalog/pg_type.h"
#include "common/md5.h"
#include "mb/pg_wchar.h"
#include "port/pg_bswap.h"
#include "utils/datetime.h"

#include "fdw/options.h"
#include "routing/algorithm.h"

/* The world's clocks run from UTC-12 to UTC+14. */
#define WESTMOST_OFFSET (-12 * USECS_PER_HOUR)
#define EASTMOST_OFFSET (14 * USECS_PER_HOUR)

/* What a hash is taken of: UTF-8 text, with integers in decimal. */
typedef struct KeyText
{
	const char *data;
	size_t length;
	char digits[WIDE_TEXT_SIZE];
} KeyText;

static void
key_text(const RoutingKey *key, const KeyValue *value, KeyText *text)
{
	if (value->bytes == NULL)
		text->data = ms_wide_format(value->ordinal, text->digits);
	else if (key->algorithm->key_class == KEY_TEXT)
		text->data = pg_server_to_any(value->bytes, value->length, PG_UTF8);
	else
		text->data = value->bytes;
	text->length =
		text->data == value->bytes ? (size_t) value->length : strlen(text->data);
}

/* The key itself; text counts if it spells an integer. */
static bool
apply_identity(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	*result = value->ordinal;
	if (value->bytes != NULL && !ms_wide_parse(value->bytes, value->length, result))
		return false;
	return ms_wide_is_finite(*result);
}

/* The key's 64 bits, whether the application takes them as signed or not. */
static bool
key_bits(const RoutingKey *key, const KeyValue *value, uint64 *bits)
{
	int128 number;

	if (!apply_identity(key, value, &number) || number < PG_INT64_MIN ||
		number > PG_UINT64_MAX)
		return false;
	*bits = (uint64) number;
	return true;
}

static bool
apply_xxh32(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	KeyText text;

	key_text(key, value, &text);
	*result = XXH32(text.data, text.length, (uint32) key->algorithm->seed);
	return true;
}

static bool
apply_xxh64(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	KeyText text;

	key_text(key, value, &text);
	*result = XXH64(text.data, text.length, key->algorithm->seed);
	return true;
}

static bool
apply_xxh3(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	KeyText text;

	key_text(key, value, &text);
	*result = XXH3_64bits_withSeed(text.data, text.length, key->algorithm->seed);
	return true;
}

static bool
apply_crc32(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	KeyText text;

	key_text(key, value, &text);
	*result = crc32_z(0, (const Bytef *) text.data, text.length);
	return true;
}

/* The first four bytes of the MD5, as a little-endian number. */
static bool
apply_ketama(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	KeyText text;
	uint8 digest[MD5_DIGEST_LENGTH];
	const char *failure = NULL;

	key_text(key, value, &text);
	if (!pg_md5_binary(text.data, text.length, digest, &failure))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
				errmsg("could not compute MD5 hash: %s", failure));
	*result = 0;
	for (int byte = 3; byte >= 0; byte--)
		*result = *result << 8 | digest[byte];
	return true;
}

static uint32
java_string_hash(const KeyText *text)
{
	const unsigned char *next = (const unsigned char *) text->data;
	const unsigned char *end = next + text->length;
	uint32 hash = 0;

	for (; next < end; next += pg_utf_mblen(next))
	{
		pg_wchar code = utf8_to_unicode(next);

		if (code > 0xFFFF)
		{
			hash = 31 * hash + 0xD800 + ((code - 0x10000) >> 10);
			code = 0xDC00 + (code & 0x3FF);
		}
		hash = 31 * hash + code;
	}
	return hash;
}

static uint32
java_biginteger_hash(int128 number)
{
	int128 magnitude = number < 0 ? -number : number;
	uint32 hash = 0;

	for (int shift = 96; shift >= 0; shift -= 32)
		hash = 31 * hash + (uint32) (magnitude >> shift);
	return number < 0 ? -hash : hash;
}

static bool
java_hash_code(const RoutingKey *key, const KeyValue *value, int32 *hash)
{
	JavaType type = key->algorithm->java_type;
	KeyText text;
	int128 number;

	if (type == JAVA_STRING)
	{
		key_text(key, value, &text);
		*hash = (int32) java_string_hash(&text);
		return true;
	}
	if (!apply_identity(key, value, &number))
		return false;
	if (type == JAVA_INTEGER)
	{
		*hash = (int32) number;
		return *hash == number;
	}
	if (type == JAVA_LONG)
	{
		*hash = (int32) (number ^ number >> 32);
		return number >= PG_INT64_MIN && number <= PG_UINT64_MAX;
	}
	*hash = (int32) java_biginteger_hash(number);
	return true;
}

static bool
apply_java_hashcode(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	int32 hash;

	if (!java_hash_code(key, value, &hash))
		return false;
	*result = hash;
	return true;
}

static bool
apply_java_hash(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	if (!apply_java_hashcode(key, value, result))
		return false;
	*result = Max(*result, -*result);
	return true;
}

/* What jumps is the key, or with a Java type its sign-extended hashCode(). */
static bool
apply_jump(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	uint64 bits;
	int32 hash;

	if (key->algorithm->java_type == JAVA_NONE)
	{
		if (!key_bits(key, value, &bits))
			return false;
	}
	else if (java_hash_code(key, value, &hash))
		bits = (uint64) (int64) hash;
	else
		return false;
	*result = bits;
	return true;
}

/* Lamping and Veach, "A Fast, Minimal Memory, Consistent Hash Algorithm". */
static int32
reduce_jump(int128 result, int32 count)
{
	uint64 state = (uint64) result;
	int64 bucket = 0;

	for (int64 next = 0; next < count;)
	{
		bucket = next;
		state = state * UINT64CONST(2862933555777941757) + 1;
		next = (int64) ((double) (bucket + 1) *
						(2147483648.0 / (double) ((state >> 33) + 1)));
	}
	return (int32) bucket;
}

/* Triple DES with a zero key is DES with one, and OpenSSL still offers it. */
static EVP_CIPHER_CTX *
zero_key_cipher(void)
{
	static const unsigned char zero_key[24];
	static EVP_CIPHER_CTX *cipher;

	if (cipher == NULL)
	{
		EVP_CIPHER_CTX *fresh = EVP_CIPHER_CTX_new();

		if (fresh && EVP_EncryptInit_ex(fresh, EVP_des_ede3(), NULL, zero_key, NULL))
			cipher = fresh;
		else
			EVP_CIPHER_CTX_free(fresh);
	}
	return cipher;
}

/* A keyspace id is its eight bytes read as one big-endian number. */
static bool
apply_vitess_hash(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	EVP_CIPHER_CTX *cipher = zero_key_cipher();
	uint64 block;
	int length;

	if (!key_bits(key, value, &block) || (value->bytes && value->bytes[0] == '-'))
		return false;
	block = pg_hton64(block);
	if (cipher == NULL || !EVP_EncryptUpdate(cipher, (unsigned char *) &block, &length,
											 (unsigned char *) &block, sizeof(block)))
		ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("could not compute vitess_hash"),
				errdetail("This build of OpenSSL does not offer triple DES."));
	*result = pg_ntoh64(block);
	return true;
}

static bool
apply_vitess_xxhash(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	(void) apply_xxh64(key, value, result);
	*result = pg_bswap64((uint64) *result);
	return true;
}

static bool
apply_day(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	int128 days = value->ordinal;
	int year;
	int month;
	int day;

	if (key->type != DATEOID)
	{
		pg_tz *zone = key->algorithm->zone;

		if (zone != NULL)
			days += ms_zone_offset(zone, value->ordinal);
		days = ms_floor_div(days, USECS_PER_DAY);
	}
	if (!IS_VALID_DATE(days))
		return false;
	j2date((int) days + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	*result = (int64) year * 10000 + (int64) month * 100 + day;
	return true;
}

static bool
apply_month(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	if (!apply_day(key, value, result))
		return false;
	*result = ms_floor_div(*result, 100);
	return true;
}

static bool
apply_year(const RoutingKey *key, const KeyValue *value, int128 *result)
{
	if (!apply_day(key, value, result))
		return false;
	*result = ms_floor_div(*result, 10000);
	return true;
}

int64
ms_zone_offset(pg_tz *zone, int128 instant)
{
	pg_time_t seconds =
		(pg_time_t) ms_floor_div(instant, USECS_PER_SEC) +
		(pg_time_t) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
	const struct pg_tm *local = pg_localtime(&seconds, zone);

	return local ? local->tm_gmtoff * USECS_PER_SEC : 0;
}

#define DECIMAL (KEY_NUMBER | KEY_TEXT)
#define HASHABLE (KEY_NUMBER | KEY_TEXT | KEY_BYTES)

const Method ms_methods[] = {
	{"mod", apply_identity, .classes = DECIMAL, .ordered = true},
	{"range", apply_identity, .classes = DECIMAL, .ordered = true},
	{"xxh32", apply_xxh32, .classes = HASHABLE, .max_seed = PG_UINT32_MAX, .bits = 32},
	{"xxh64", apply_xxh64, .classes = HASHABLE, .max_seed = PG_UINT64_MAX, .bits = 64},
	{"xxh3", apply_xxh3, .classes = HASHABLE, .max_seed = PG_UINT64_MAX, .bits = 64},
	{"crc32", apply_crc32, .classes = HASHABLE, .bits = 32},
	{"java_hash", apply_java_hash, .classes = DECIMAL, .takes_java_type = true},
	{"java_hashcode", apply_java_hashcode, .classes = DECIMAL, .takes_java_type = true},
	{"jump", apply_jump, reduce_jump, .classes = DECIMAL, .takes_java_type = true},
	{"ketama", apply_ketama, .classes = HASHABLE, .bits = 32},
	{"vitess_hash", apply_vitess_hash, .classes = DECIMAL, .bits = 64},
	{"vitess_xxhash", apply_vitess_xxhash, .classes = HASHABLE, .bits = 64},
	{"year", apply_year, .classes = KEY_TIME, .ordered = true, .date_digits = 4},
	{"month", apply_month, .classes = KEY_TIME, .ordered = true, .date_digits = 6},
	{"day", apply_day, .classes = KEY_TIME, .ordered = true, .date_digits = 8},
	{NULL}};

const Method ms_function_method = {"function", ms_function_apply,
								   .classes = HASHABLE | KEY_TIME};

const Method *
ms_find_method(const char *name)
{
	for (const Method *method = ms_methods; method->name != NULL; method++)
	{
		if (ms_spells(name, method->name))
			return method;
	}
	return NULL;
}

bool
ms_method_is_jump(const Method *method)
{
	return method->reduce == reduce_jump;
}

bool
ms_algorithm_apply(const RoutingKey *key, const KeyValue *value, Span *results)
{
	const Method *method = key->algorithm->method;

	if (key->type == TIMESTAMPTZOID && method->ordered && key->algorithm->zone == NULL)
	{
		KeyValue west = {value->ordinal + WESTMOST_OFFSET};
		KeyValue east = {value->ordinal + EASTMOST_OFFSET};

		return method->apply(key, &west, &results->low) &&
			   method->apply(key, &east, &results->high);
	}
	if (!ms_wide_is_finite(value->ordinal) || !method->apply(key, value, &results->low))
		return false;
	results->high = results->low;
	return true;
}

int32
ms_algorithm_reduce(const Algorithm *algorithm, int128 result, int32 count)
{
	if (algorithm->method->reduce != NULL)
		return algorithm->method->reduce(result, count);
	return (int32) ms_floor_mod(result, count);
}

bool
ms_algorithms_agree(const RoutingKey *a, const RoutingKey *b)
{
	const Algorithm *x = a->algorithm;
	const Algorithm *y = b->algorithm;

	if (x->method->apply != y->method->apply || x->key_class != y->key_class ||
		x->seed != y->seed || x->java_type != y->java_type || x->zone != y->zone)
		return false;
	if (x->key_class == KEY_TIME && a->type != b->type)
		return false;
	return x->function == NULL || x->function->call.fn_oid == y->function->call.fn_oid;
}
