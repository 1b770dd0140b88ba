import { contract } from "./suite.ts";
import { fixture } from "./tofu.ts";

contract(fixture);
