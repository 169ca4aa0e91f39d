// What can be known of a program's launches without running it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/container.h"
#include "schema/details.h"
#include "schema/program.h"

namespace hvm::cli {

struct LaunchFacts : schema::LaunchInfo, schema::LaunchDetails {};

class Catalog {
 public:
  // Both must outlive it.
  static absl::StatusOr<Catalog> Read(const schema::Container& file,
                                      const schema::Program& program);

  const schema::Container& file() const { return *file_; }
  const schema::Program& program() const { return *program_; }

  bool has_details() const { return has_details_; }

  // The program's. If the file has details, each has a placement for every output.
  const std::vector<LaunchFacts>& launches() const { return launches_; }
  const schema::Kernel& kernel_of(int launch) const {
    return program_->kernels[launches_[launch].kernel];
  }
  // Of each kernel. Empty where the file has none.
  const std::vector<std::string>& sources() const { return sources_; }
  // What the sources include, by path. Empty if the file has no details.
  const std::map<std::string, std::string>& headers() const { return headers_; }
  // An index into the program's functions, or -1 if none has the launch.
  int function_of(int launch) const { return functions_[launch]; }
  // The launches of one fused group, in all of its variants, have the same number.
  int group_of(int launch) const { return groups_[launch]; }

  // "@12 matmul_add_0a1b2c3d (nodes 'a', 'b')"
  std::string Title(int launch) const;
  // What a person would call the launch: the source node of its anchor, as far as that is known.
  std::string Subject(int launch) const;
  // The kernel, the operators, the parameters and the computation, on several lines.
  std::string Task(int launch) const;

 private:
  absl::Status ReadDetails(schema::SegmentId segment);
  void FindGroups();

  const schema::Container* file_ = nullptr;
  const schema::Program* program_ = nullptr;
  bool has_details_ = false;
  std::vector<LaunchFacts> launches_;
  std::vector<std::string> sources_;
  std::map<std::string, std::string> headers_;
  std::vector<int> functions_;
  std::vector<int> groups_;
};

// A file names the origin of a launch's input by the variant that runs at the typical sizes. This
// follows a run, and names the variant that did run.
class Origins {
 public:
  explicit Origins(const Catalog& catalog) : catalog_(catalog) {}

  // The inputs of `launch`, which is the next to run.
  std::vector<std::string> Next(int launch);

 private:
  const Catalog& catalog_;
  std::map<int, int> latest_;  // By group.
};

bool IsDetails(const schema::Asset& asset);

// The 40 of "@40", if that is a launch of the program. Else -1.
int LaunchNamed(const std::string& origin, const schema::Program& program);

// The digest of its source, with which its name ends. Empty if it has no source.
std::string KernelHash(const schema::Kernel& kernel);

}  // namespace hvm::cli
