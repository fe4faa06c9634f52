/* zemock.h stands alone, and may be included twice. */
#include "../../../include/zemock.h"
#include "../../../include/zemock.h"

int main(void) { return zemock_get_api(NULL) != NULL; }
