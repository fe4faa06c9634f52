global int calls = 100;

int scaled(int x) { return atomic_inc(&calls), 3 * x; }
