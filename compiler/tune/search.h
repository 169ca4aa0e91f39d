// Which of a problem's candidates are worth timing. The search goes in rounds. The first takes the
// cost model's best. After it, each estimate is corrected by how far off the model was about
// similar candidates, and only those that might still win are tried.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace hvm::tune {

class Search {
 public:
  static int Rounds(int search_space);

  // Candidates are numbered in the order of adding. Two are alike as far as their names are.
  void Add(const std::string& name, double estimate);
  // The candidates to try in a round. None is given twice, whether or not it is then observed.
  std::vector<size_t> Next(int round);
  void Observe(size_t candidate, double microseconds);
  // The fastest so far, in order.
  std::vector<size_t> Leaders(size_t count) const;

 private:
  struct Entry {
    std::vector<std::string> traits;
    double estimate;  // In microseconds.
    bool given = false;
    std::optional<double> microseconds;
  };

  double Predict(const Entry& entry) const;

  std::vector<Entry> entries_;
};

}  // namespace hvm::tune
