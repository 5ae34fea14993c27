/* The sampler, on a clock of the test's own. */
#include "../support.h"
#include "sampling.h"

SUITE(sampling_model);

Test(sampling_model, it_thins_out_in_a_flood_and_recovers_and_the_weights_add_up)
{
	static const struct {
		int64_t gap_ns;
		uint64_t least, most;
	} paces[] = {{10, 900, 1100}, {20 * MICROSECOND, 50000, 200000}, {MILLISECOND, 990000, 1000000}};
	const uint64_t chance = sampling_chance(HEDDLE_SAMPLING_SPARSE);
	int64_t time_ns = SECOND;

	for (size_t pace = 0; pace < LENGTH(paces); pace++) {
		uint64_t samples = 0, weights = 0;

		for (int task = 0; task < 1000000; task++) {
			time_ns += paces[pace].gap_ns;
			if (is_sampled(chance)) {
				samples++;
				weights += sample_weight(heddle__sample(chance, time_ns));
			}
		}
		CHECK_GE(samples, paces[pace].least);
		CHECK_LE(samples, paces[pace].most);
		CHECK(weights > 900000 && weights < 1100000);
	}
}
