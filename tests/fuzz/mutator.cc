#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <fstream>
#include <random>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "schema/base/json.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/tree.h"

namespace hvm::fuzz {

// Besides changing a tree's leaves, it grafts on what other inputs had under the same key.
class Mutator::Trees {
 public:
  explicit Trees(Mutator& mutator) : mutator_(mutator) {}

  void Change(Tree& root) {
    do {
      const Place sample = Descend(root);
      std::vector<Tree>& samples = SamplesFor(sample);
      if (samples.size() < kSamples) samples.emplace_back();
      (samples.back().is_null() ? samples.back() : Pick(samples)) = *sample.node;
      ChangeAt(Descend(root), root);
    } while (mutator_.OneIn(3));
  }

  std::minstd_rand random;
  std::vector<std::string> words = {""};

 private:
  static constexpr size_t kSamples = 32;

  struct Place {
    Tree* node;
    std::string context;  // The last key on the way to it, and a '[' for each index since.
  };

  template <typename List>
  typename List::iterator Any(List& list) {
    return std::next(list.begin(), mutator_.Below(list.size()));
  }
  template <typename List>
  typename List::value_type& Pick(List& list) {
    return *Any(list);
  }

  static size_t MemberCount(const Tree& node) {
    if (node.is_array()) return node.get_array().size();
    return node.is_object() ? node.get_object().size() : 0;
  }

  // A walk, and no uniform choice, since a vocabulary or a tensor would take most of those.
  Place Descend(Tree& root) {
    Place place = {&root};
    while (MemberCount(*place.node) > 0 && !mutator_.OneIn(8)) {
      if (boost::json::object* members = place.node->if_object()) {
        auto& member = Pick(*members);
        place = {&member.value(), member.key()};
      } else {
        place = {&Pick(place.node->get_array()), place.context + "["};
      }
    }
    return place;
  }

  std::vector<Tree>& SamplesFor(const Place& place) {
    return samples_[std::hash<std::string>()(place.context) % samples_.size()];
  }

  double Real(double old) {
    std::array reals = {0.0,  -0.0,  0.5,   1.0,  -1.0,   2.0,     1e-9,     1e-45,
                        1e10, -1e10, 1e300, 3e38, 0x1p63, -0x1p63, HUGE_VAL, std::nan("")};
    return mutator_.OneIn(3) ? old * (1 + mutator_.Below(40)) / 10 : Pick(reals);
  }

  Tree NewValue() {
    std::array<Tree, 7> values = {
        nullptr,           mutator_.OneIn(2),    mutator_.Integer(0),  Real(1),
        Tree(Pick(words)), boost::json::array(), boost::json::object()};
    return std::move(Pick(values));
  }

  void ChangeAt(const Place& place, Tree& root) {
    Tree& node = *place.node;
    std::vector<Tree>& samples = SamplesFor(place);
    Tree sample = samples.empty() ? NewValue() : Pick(samples);
    if (mutator_.OneIn(12)) {
      node = NewValue();
    } else if (mutator_.OneIn(5)) {
      node = std::move(sample);
    } else if (node.is_structured()) {
      ChangeMembers(node, sample);
    } else if (node.is_string()) {
      const Tree& other = *Descend(root).node;
      node = other.is_string() && mutator_.OneIn(2) ? std::string(other.get_string())
             : mutator_.OneIn(2)                    ? Pick(words)
                                                    : mutator_.Bytes(node.get_string());
    } else if (node.is_int64()) {
      node = mutator_.Integer(node.get_int64());
    } else if (node.is_number()) {
      node = Real(node.to_number<double>());
    } else {
      node = node.is_bool() ? Tree(!node.get_bool()) : NewValue();
    }
  }

  void ChangeMembers(Tree& node, Tree& sample) {
    const bool has_members = sample.kind() == node.kind() && MemberCount(sample) > 0;
    const bool removes = MemberCount(node) > 0 && mutator_.OneIn(3);
    if (boost::json::array* items = node.if_array()) {
      if (removes) return static_cast<void>(items->erase(Any(*items)));
      Tree item = has_members && mutator_.OneIn(2) ? Pick(sample.get_array())
                  : items->empty()                 ? NewValue()
                                                   : Pick(*items);
      items->insert(items->begin() + mutator_.Below(items->size() + 1), std::move(item));
      return;
    }
    boost::json::object& members = node.get_object();
    if (removes) {
      members.erase(Any(members));
    } else if (has_members && !mutator_.OneIn(3)) {
      const auto& member = Pick(sample.get_object());
      members[member.key()] = member.value();
    } else {
      members[Pick(words)] = NewValue();
    }
  }

  Mutator& mutator_;
  std::array<std::vector<Tree>, 4096> samples_;
};

Mutator::Mutator() : trees_(std::make_unique<Trees>(*this)) {}
Mutator::~Mutator() = default;

void Mutator::LearnWords(const std::string& path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('"')) trees_->words.push_back(line.substr(1, line.size() - 2));
  }
}

void Mutator::Seed(unsigned seed) { trees_->random.seed(seed); }

size_t Mutator::Below(size_t count) { return trees_->random() % count; }

int64_t Mutator::Integer(int64_t old) {
  constexpr std::array kEdges = {7, 8, 15, 16, 24, 30, 31, 31, 32, 32, 40, 53, 62, 63, 63, 63};
  if (OneIn(3)) return static_cast<int64_t>(Below(OneIn(4) ? 30 : 7)) - 2;
  if (OneIn(2)) return static_cast<int64_t>(old + Below(5) - 2);
  const uint64_t edge = (uint64_t{1} << kEdges[Below(kEdges.size())]) + Below(3) - 1;
  return static_cast<int64_t>(OneIn(4) ? -edge : edge);
}

const std::string& Mutator::Word() { return trees_->words[Below(trees_->words.size())]; }

std::string Mutator::Bytes(std::string_view bytes) {
  constexpr size_t kRoom = 64;
  std::string mutant(bytes);
  mutant.resize(bytes.size() + kRoom);
  mutant.resize(
      LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(mutant.data()), bytes.size(), mutant.size()));
  return mutant;
}

std::string Mutator::Parts(std::string_view input) {
  std::vector<std::string> parts = absl::StrSplit(std::string(input), kPartSeparator);
  size_t index = Below(parts.size());
  // A part's share grows with its size, but slowly.
  for (int draw = 0; draw < 2; ++draw) {
    const size_t other = Below(parts.size());
    if (parts[index].empty() || (parts[other].size() > parts[index].size() && OneIn(2)))
      index = other;
  }
  std::string& part = parts[index];
  absl::StatusOr<Tree> tree = ParseJsonText(part, "", {.depth = kMaxTreeDepth});
  if (!tree.ok() || !tree->is_structured() || OneIn(10)) {
    part = Bytes(part);
  } else {
    trees_->Change(*tree);
    part = boost::json::serialize(*tree);
  }
  return absl::StrJoin(parts, kPartSeparator);
}

std::string Mutator::Onnx(std::string_view model) {
  std::optional<Tree> tree = DecodeOnnx(model);
  if (!tree) return Bytes(model);
  Tree& graph = tree->get_object()["7 Model"];
  trees_->Change(OneIn(6) ? *tree : graph);
  return tree->is_object() ? EncodeOnnx(tree->get_object()) : "";
}

}  // namespace hvm::fuzz
