import { fixture } from "./pulumi.ts";
import { contract } from "./suite.ts";

contract(fixture);
