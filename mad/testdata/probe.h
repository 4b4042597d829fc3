/* What the generated probe is built from. Each check prints the bits that a field
 * covers, counted from the most significant bit of the first byte: first, last, how many. */
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#ifdef LIBIBMAD
#include <infiniband/mad.h>

static int nonzero(unsigned char *data, int field)
{
	unsigned char value[512] = {0}, zero[512] = {0};

	mad_decode_field(data, field, value);
	return memcmp(value, zero, sizeof(zero)) != 0;
}

static int any_nonzero(unsigned char *data, int first, int last)
{
	return first <= last && (nonzero(data, first) || any_nonzero(data, first + 1, last));
}
#else
#include <iba/ib_types.h>

typedef struct { char bytes[12]; } rmpp_t;
#define RMPP(p) ((ib_rmpp_mad_t *)((char *)(p) - sizeof(ib_mad_t)))
typedef struct _ntc_144 trap144_t;
typedef struct { typeof(((ib_smp_t *)0)->data) data; } ib_smp_data_t;
#endif

#define SWEEP(name, type, expression) do { \
	int first = -1, last = -1, count = 0; \
	for (int bit = 0; bit < 2048; bit++) { \
		_Alignas(8) unsigned char buffer[512] = {0}; \
		type *p = (type *)(buffer + 64); \
		buffer[64 + bit / 8] = 0x80 >> bit % 8; \
		if (expression) { \
			first = first < 0 ? bit : first; \
			last = bit; \
			count++; \
		} \
	} \
	printf("%s %d %d %d\n", name, first, last, count); \
} while (0)

#define MEMBER(name, type, member) printf("%s %zu %zu %zu\n", name, 8 * offsetof(type, member), \
	8 * (offsetof(type, member) + sizeof(((type *)0)->member)) - 1, 8 * sizeof(((type *)0)->member))

#define VALUE(name, value) printf("%s %llu 0 0\n", name, (unsigned long long)(value))
