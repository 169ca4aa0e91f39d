// Boost.JSON is compiled from its headers, so that nothing needs a Boost library at run time.
#include <boost/json/src.hpp>
