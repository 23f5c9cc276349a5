# @package method
# The whole recipe.
{}
