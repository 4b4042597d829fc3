/* Reads a register in band with mstflint's library, and prints its bytes.
 *
 *	registers DEVICE get|smp ID SIZE INDEX-WORD...
 */
#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *mopen(const char *name);
int maccess_reg(void *device, uint16_t id, int method, void *data, uint32_t size, uint32_t read, uint32_t write, int *status);
int mib_send_gmp_access_reg_mad(void *device, uint32_t *data, uint32_t size, uint32_t id, int method, int *status);

int main(int argc, char **argv)
{
	enum { GET = 1 };
	uint32_t data[128] = {0}, id = strtoul(argv[3], NULL, 0), size = strtoul(argv[4], NULL, 0);
	void *device = mopen(argv[1]);
	int status = 0, failed;

	if (!device)
		return 2;
	for (int i = 5; i < argc; i++)
		data[i - 5] = htonl(strtoul(argv[i], NULL, 0));
	if (strcmp(argv[2], "smp") == 0)
		failed = maccess_reg(device, id, GET, data, size, size, size, &status);
	else
		failed = mib_send_gmp_access_reg_mad(device, data, size, id, GET, &status);
	for (uint32_t i = 0; i < size; i++)
		printf("%02x", ((unsigned char *)data)[i]);
	return failed || status;
}
