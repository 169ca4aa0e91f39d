// Fails a run at the first launch that overflows f16 or gives a NaN, or whose infinity reaches an
// output.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tools/cli/watch/stepper.h"

namespace hvm::cli {

// Lets the run go on if the launch has failed it by overflowing f16, so that its values are seen.
void ExcuseOverflow(const Stop& stop);

// Masks are made of infinities, so one is new only if the launch reads none and its code has none.
// A model may discard a new one too, so it is followed, and blamed only once it does harm.
class FiniteCheck final : public Observer {
 public:
  explicit FiniteCheck(const Catalog& catalog) : catalog_(catalog) {}

  absl::Status BeginRun(const vm::WatchedRegion& watched, int64_t run,
                        const std::vector<std::optional<Array>>& inputs) override;
  absl::Status See(const Stop& stop) override;

 private:
  struct Addresses {
    int64_t begin = 0;
    int64_t end = 0;

    bool Overlap(const Addresses& other) const {
      return std::max(begin, other.begin) < std::min(end, other.end);
    }
  };

  // The infinities in one or more tensors.
  struct Infinities {
    bool exist = false;
    std::string origin;  // The finding that any of them was new. Empty if none was.
  };

  struct InfiniteTensor {
    Addresses addresses;
    std::string origin;
  };

  static Addresses AddressesOf(const Stop& stop, size_t argument);
  void AddHeld(const Addresses& addresses, Infinities& infinities) const;
  absl::StatusOr<Infinities> InfinitiesRead(const Stop& stop);
  absl::Status SeeResult(const Stop& stop, const Written& written);
  absl::Status NoteWrite(const Stop& stop, size_t argument, const Infinities& infinities);

  const Catalog& catalog_;
  std::vector<InfiniteTensor> infinite_;  // The inputs and results that hold an infinity.
  std::map<size_t, bool> weights_;        // Whether each does, for those that were asked about.
  std::vector<std::string> nan_inputs_;   // The names of the run's inputs that hold a NaN.
};

}  // namespace hvm::cli
